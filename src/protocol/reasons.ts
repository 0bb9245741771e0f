export interface ReasonInfo {
  readonly status: number;
  /** Whether the same request can succeed later with nothing changed. */
  readonly retryable: boolean;
  readonly title: string;
  /** What the caller should do about it. */
  readonly advice: string;
}

const final = (status: number, title: string, advice: string): ReasonInfo => ({
  status,
  retryable: false,
  title,
  advice,
});
const passing = (status: number, title: string, advice: string): ReasonInfo => ({
  status,
  retryable: true,
  title,
  advice,
});

/** Every reason that admitd gives for a refusal. Programs rely on the codes and their statuses. */
export const REASONS = {
  request_ambiguous: final(
    400,
    'The request could be read in more than one way',
    'Send it without dot segments, encoded slashes, method overrides or repeated credentials.',
  ),
  request_invalid: final(400, 'The request is malformed', 'Correct what the detail names.'),
  idempotency_key_missing: final(
    400,
    'This route needs an Idempotency-Key',
    'Send a unique key with each write, and the same key with each retry of it.',
  ),
  idempotency_key_invalid: final(
    400,
    'The Idempotency-Key is malformed',
    'Use the key format that discovery gives for this route.',
  ),
  token_missing: final(
    401,
    'This route needs an admission contract',
    'Read /.well-known/admission, agree a contract and send its token.',
  ),
  token_invalid: final(401, 'The token is not valid here', 'Get a new token from the token endpoint.'),
  token_expired: final(401, 'The token has expired', 'Get a new token for the same contract.'),
  proof_invalid: final(
    401,
    'The token is bound to a key, and the proof of it failed',
    'Send a fresh DPoP proof, or the client certificate that the token was issued to.',
  ),
  out_of_scope: final(403, "The request is outside the contract's scope", 'Agree a contract whose scope covers it.'),
  class_not_granted: final(
    403,
    'The token does not grant this class of operation',
    'Ask for a token with the scope "mutate".',
  ),
  requests_exhausted: final(
    403,
    'The request allowance is spent',
    'Stop. If there is a renewable_at, more can be had from then.',
  ),
  mutations_exhausted: final(
    403,
    'The mutation allowance is spent',
    'Stop writing. If there is a renewable_at, more can be had from then.',
  ),
  contract_revoked: final(
    403,
    'The site has revoked the contract',
    'Stop. If there is a renewable_at, a new contract can be agreed from then.',
  ),
  contract_expired: final(
    403,
    'The contract has expired',
    'Agree a new contract, and renew it in time if the job is long.',
  ),
  contract_inactive: final(
    403,
    'The contract is not active',
    'It is pending, denied, ended or unknown, or its offer is gone. Read its status.',
  ),
  offer_not_available: final(
    403,
    'The offer is not open to this workload',
    'Choose an offer that discovery lists for your issuer.',
  ),
  lifetime_exhausted: final(
    403,
    'The contract cannot be renewed any further',
    'Agree a new contract once this one has expired.',
  ),
  depth_exceeded: final(
    403,
    'The contract is too deep to have children',
    'Make the child from a contract nearer the root.',
  ),
  forbidden: final(403, 'Your role does not allow this', 'Sign in with a role that does.'),
  not_found: final(404, 'There is nothing here', 'Check the path and the contract id.'),
  state_conflict: final(409, "The contract's state does not allow this", 'Read its status.'),
  idempotency_in_progress: passing(
    409,
    'The first request with this key is still running',
    'Wait for Retry-After, then retry with the same key.',
  ),
  idempotency_response_not_kept: final(
    410,
    'The write ran, but its response was not kept',
    'Do not repeat it. The problem gives its status and Location.',
  ),
  body_too_large: final(413, 'The request body is too large', 'Send less than the limit that the detail names.'),
  idempotency_key_reused: final(422, 'The key was first used for another request', 'Use a new key for a new request.'),
  idempotency_caller_changed: final(
    422,
    'The key was first used with other credentials',
    'The write may have run. Check at the origin before using a new key.',
  ),
  idempotency_outcome_unknown: final(
    424,
    'The outcome of the first request with this key is unknown',
    'The write may have run. Check at the origin before using a new key.',
  ),
  in_flight_exceeded: passing(429, 'Too many requests are open at once', 'Let an open response end, then retry.'),
  rate_exceeded: passing(429, 'Requests are arriving too fast', 'Wait for Retry-After, then retry.'),
  contracts_exceeded: passing(
    429,
    'There are too many live or pending contracts',
    'End contracts that you no longer need, or wait for them to expire.',
  ),
  storage_exceeded: passing(
    429,
    'The store of kept responses is full',
    'The write did not run. Retry when older keys have expired.',
  ),
  unavailable: passing(503, 'The request could not be decided', 'Wait for Retry-After, then retry.'),
} as const satisfies Record<string, ReasonInfo>;

export type Reason = keyof typeof REASONS;

/** A refusal is a returned value; only a fault is thrown. */
export interface Refusal {
  readonly refused: Reason;
  /** Shown to the caller, so it holds nothing private. */
  readonly detail?: string;
  readonly retryAfterMs?: number;
  /** When more can be had, in milliseconds since the epoch. */
  readonly renewableAt?: number;
  /** Further members of the problem document. */
  readonly members?: Readonly<Record<string, string | number>>;
}

export function refuse(reason: Reason, detail?: string): Refusal {
  return { refused: reason, detail };
}

export function isRefusal(value: unknown): value is Refusal {
  return typeof value === 'object' && value !== null && 'refused' in value;
}
