import type { Contract, Problem } from '../protocol/contract.ts';
import { HEADERS } from '../protocol/names.ts';
import { REASONS, type Reason } from '../protocol/reasons.ts';

/** The site refused, and the client can do no more about it. */
export class AdmissionError extends Error {
  override readonly name: string = 'AdmissionError';
  readonly reason: Reason;
  /** When more can be had, if ever. */
  readonly renewableAt?: Date;
  /** The site's problem document, or as much of one as it sent. */
  readonly problem: Partial<Problem>;

  constructor(reason: Reason, problem: Partial<Problem> = {}) {
    super(`${REASONS[reason].title} (${reason}). ${problem.detail ?? REASONS[reason].advice}`);
    this.reason = reason;
    this.renewableAt = problem.renewable_at === undefined ? undefined : new Date(problem.renewable_at);
    this.problem = problem;
  }
}

/** The contract has no requests, or no mutations, left. */
export class AllowanceExhaustedError extends AdmissionError {
  override readonly name: string = 'AllowanceExhaustedError';
}

/** The contract was denied, ended or revoked, or has expired. Every later call of the client fails with it too. */
export class ContractOverError extends AdmissionError {
  override readonly name: string = 'ContractOverError';
}

export class ContractRevokedError extends ContractOverError {
  override readonly name: string = 'ContractRevokedError';
}

const FINAL: Partial<Record<Reason, typeof AdmissionError>> = {
  requests_exhausted: AllowanceExhaustedError,
  mutations_exhausted: AllowanceExhaustedError,
  contract_revoked: ContractRevokedError,
  contract_expired: ContractOverError,
  contract_inactive: ContractOverError,
};

export const isFinal = (reason: Reason): boolean => reason in FINAL;

/** Why admitd refused; undefined for an answer of the origin's, whatever its status. */
export function reasonOf(response: Response): Reason | undefined {
  const reason = response.headers.get(HEADERS.reason);
  return !response.ok && reason !== null && Object.hasOwn(REASONS, reason) ? (reason as Reason) : undefined;
}

export async function errorFrom(reason: Reason, response: Response): Promise<AdmissionError> {
  // The refusal of a HEAD request has no body, and that of a request for HTML has a page.
  const problem = (await response.json().catch(() => ({}))) as Partial<Problem>;
  return new (FINAL[reason] ?? AdmissionError)(reason, problem);
}

export function errorForState({ state }: Contract): ContractOverError | undefined {
  if (state === 'active' || state === 'pending') return undefined;
  if (state === 'revoked') return new ContractRevokedError('contract_revoked');
  if (state === 'expired') return new ContractOverError('contract_expired');
  return new ContractOverError('contract_inactive', { detail: `It was ${state}.`, state });
}
