import { HEADERS } from '../protocol/names.ts';
import type { Reason } from '../protocol/reasons.ts';
import { isSafeMethod } from '../protocol/request.ts';
import { holdUntilRead } from './body.ts';
import { type Call, initOf } from './call.ts';
import { AllowanceExhaustedError, errorForState, errorFrom, isFinal, reasonOf } from './errors.ts';
import { keyFor } from './keys.ts';
import { discard, withRetries } from './retries.ts';
import type { Session, Token } from './session.ts';

const CURED_BY_A_NEW_TOKEN: readonly (Reason | undefined)[] = ['token_expired', 'token_invalid', 'proof_invalid'];
const EXPLAIN_WITHIN_MS = 2000;

const operationOf = ({ method, url }: Call): string => `${method} ${url.pathname}`;

/** Sends single requests under a session's contract. */
export class Sender {
  readonly #session: Session;
  #spent?: { error: AllowanceExhaustedError; operation: string };

  constructor(session: Session) {
    this.#session = session;
  }

  async send(call: Call): Promise<Response> {
    const session = this.#session;
    const { signal } = call.request;
    await session.open(signal);
    const slot = await session.queue.enter(signal);
    try {
      await this.#stopIfSpent(call);
      const response = await this.#exchange(call);
      const reason = reasonOf(response);
      if (reason && isFinal(reason)) {
        const error = await errorFrom(reason, response);
        if (error instanceof AllowanceExhaustedError) this.#spent = { error, operation: operationOf(call) };
        session.note(error);
        throw error;
      }
      const explain = (error: unknown) => this.#explain(error, call);
      return holdUntilRead(response, slot, explain, session.settings);
    } catch (error) {
      slot.leave();
      throw error;
    }
  }

  /** The slot is kept between tries, so a throttle slows the whole queue down. */
  async #exchange(call: Call): Promise<Response> {
    const session = this.#session;
    const { fetch, retryForMs } = session.settings;
    const { signal } = call.request;
    const key = keyFor(call, session.keyRules);
    let token: Token | undefined;
    const prepare = async () => {
      await session.queue.pace(signal);
      const headers = new Headers(call.headers);
      if (key !== undefined) headers.set(HEADERS.idempotencyKey, key);
      token = await session.authorize(headers, call.method, call.url, signal);
      return () => fetch(call.url, initOf(call, headers));
    };
    const isOneShot = call.body instanceof ReadableStream;
    const repeatable = key !== undefined || isSafeMethod(call.method);
    const rules = { repeatable, forMs: isOneShot ? 0 : retryForMs, signal };

    const response = await withRetries(prepare, rules);
    if (!CURED_BY_A_NEW_TOKEN.includes(reasonOf(response))) return response;
    session.distrust(token);
    if (isOneShot) return response;
    await discard(response);
    return withRetries(prepare, rules);
  }

  /**
   * A long queue that ran on into refusals would look like a retry storm, which a site may answer by revoking. Reading
   * the contract is free, and shows when a new period or an operator has refilled it.
   */
  async #stopIfSpent(call: Call): Promise<void> {
    // A write that the caller repeats under its own key is answered even when nothing is left.
    if (!this.#spent || call.headers.has(HEADERS.idempotencyKey)) return;
    const { error, operation } = this.#spent;
    const allowance = error.reason === 'requests_exhausted' ? 'requests' : 'mutations';
    // Only the site knows which calls are mutations.
    if (allowance === 'mutations' && operation !== operationOf(call)) return;
    const contract = await this.#session.status(call.request.signal);
    if (contract.state === 'active' && contract.remaining[allowance] === 0) throw error;
    this.#spent = undefined;
  }

  /** A response that the site cut looks like any broken connection, until the contract's state is read. */
  async #explain(error: unknown, { request }: Call): Promise<unknown> {
    if (request.signal.aborted) return error;
    // Not `status`, which may join a read that began before the cut.
    const contract = await this.#session
      .update('GET', '', AbortSignal.timeout(EXPLAIN_WITHIN_MS))
      .catch(() => undefined);
    return (contract && errorForState(contract)) ?? error;
  }
}
