// The headers that a decision takes from a request, and gives to the origin and the client.
import type { OperationClass } from '../protocol/contract.ts';
import { HEADERS } from '../protocol/names.ts';
import type { RequestHeaders } from '../protocol/request.ts';
import { type Bearer, isOwnAuthorization } from './bearers.ts';
import type { HeaderList } from './decision.ts';
import type { Standing } from './verdicts.ts';

/** CGI and its heirs read `admission_workload` and `admission.workload` as `admission-workload`. */
const OWN_HEADER = /^admission[^a-z0-9](?:token|contract|workload|tenant|class|peer|client|relay)$/;

export function identityHeaders({ grant, tenant }: Bearer, operation: OperationClass): HeaderList {
  return [
    [HEADERS.contract, grant.contract],
    [HEADERS.workload, grant.workload],
    [HEADERS.tenant, tenant],
    [HEADERS.class, operation],
  ];
}

/** A client's copies of admitd's headers. Envoy removes after it sets, so those that are being set are left out. */
export function forgedHeaders(headers: RequestHeaders, set: HeaderList): string[] {
  const forged: string[] = [];
  for (const name in headers) {
    if (name.startsWith('admission') && OWN_HEADER.test(name) && !set.some(([own]) => own === name)) forged.push(name);
  }
  return forged;
}

/** Everything that must not reach the origin. */
export function privateHeaders(headers: RequestHeaders, set: HeaderList, bearer: Bearer | undefined): string[] {
  const names = forgedHeaders(headers, set);
  if (isOwnAuthorization(headers.authorization)) names.push('authorization');
  if (bearer?.grant.binding && 'jkt' in bearer.grant.binding) names.push('dpop');
  return names;
}

/** Drafts of the RateLimit field name what is left `r` and `t`, or `a` and `w`. A reader skips the pair it does not know. */
const left = (name: string, count: number, seconds: number): string =>
  `"${name}";r=${count};t=${seconds};a=${count};w=${seconds}`;

export function rateLimitHeaders({ at, periodEndsAt, requestsLeft, mutationsLeft, budget }: Standing): HeaderList {
  const seconds = Math.ceil((periodEndsAt - at) / 1000);
  let state = left('requests', requestsLeft, seconds);
  let policy = `"requests";q=${budget.requests}`;
  if (budget.mutations > 0) {
    state += `, ${left('mutations', mutationsLeft, seconds)}`;
    policy += `, "mutations";q=${budget.mutations}`;
  }
  if (budget.inFlight !== undefined) policy += `, "in_flight";q=${budget.inFlight};qu="concurrent-requests"`;
  if (budget.rate) {
    const window = Math.ceil(budget.rate.periodMs / 1000);
    policy += `, "rate";q=${Math.floor((budget.rate.count * window * 1000) / budget.rate.periodMs)};w=${window}`;
  }
  return [
    ['ratelimit', state],
    ['ratelimit-policy', policy],
  ];
}
