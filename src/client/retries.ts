import { HEADERS } from '../protocol/names.ts';
import { REASONS } from '../protocol/reasons.ts';
import { reasonOf } from './errors.ts';
import { sleep } from './waiting.ts';

/** A refusal is free, but a request that failed further on may have been charged, so those get few tries. */
const MAX_FAILURES = 4;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 2000;
const GATEWAY_FAULTS = [502, 503, 504];

/** Retry-After is whole seconds or a date; admitd adds the exact figure. */
function askedWaitMs({ headers }: Response): number {
  const after = headers.get('retry-after') ?? '';
  const untilDateMs = Date.parse(after) - (Date.parse(headers.get('date') ?? '') || Date.now());
  return Number(headers.get('retry-after-ms')) || (/^[\d.]+$/.test(after) ? Number(after) * 1000 : untilDateMs) || 0;
}

export interface RetryRules {
  /** Whether it does no harm if a request that may have arrived is sent again. */
  readonly repeatable: boolean;
  readonly forMs: number;
  readonly signal?: AbortSignal;
}

/** Tries until there is an answer that waiting cannot better, or time is up. The last outcome is the caller's. */
export async function withRetries(
  prepare: () => Promise<() => Promise<Response>>,
  { repeatable, forMs, signal }: RetryRules,
): Promise<Response> {
  let failures = 0;
  let waitedMs = 0;

  function isWorthRetrying(response: Response | undefined): boolean {
    if (response?.headers.has(HEADERS.replayed)) return false;
    const reason = response && reasonOf(response);
    // A fault can also strike once the origin has the request.
    if (reason) return REASONS[reason].retryable && (repeatable || reason !== 'unavailable');
    if (response?.status === 429) return response.headers.has('retry-after') && ++failures <= MAX_FAILURES;
    return repeatable && (!response || GATEWAY_FAULTS.includes(response.status)) && ++failures <= MAX_FAILURES;
  }

  for (let tries = 0; ; tries++) {
    const send = await prepare();
    let failure: unknown;
    const response = await send().catch((error) => {
      failure = error;
      return undefined;
    });
    // Jitter keeps requests that were refused together from coming back together.
    const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** tries, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
    const waitMs = Math.max(response ? askedWaitMs(response) : 0, backoffMs);
    waitedMs += waitMs;
    if (waitedMs > forMs || !isWorthRetrying(response)) {
      if (response) return response;
      throw failure;
    }
    await discard(response);
    await sleep(waitMs, signal);
  }
}

/** A body that has already failed needs no cancelling. */
export async function discard(response: Response | undefined): Promise<void> {
  await response?.body?.cancel().catch(() => {});
}
