import type { Contract, Discovery, TokenReply } from '../protocol/contract.ts';
import { JWT_BEARER_GRANT, PATHS } from '../protocol/names.ts';
import { errorFrom, reasonOf } from './errors.ts';
import type { Settings } from './options.ts';
import { createProver, type Prover } from './proof.ts';
import { discard, withRetries } from './retries.ts';

/** The Date header has whole seconds, so a smaller difference says nothing. */
const CLOCK_NOISE_MS = 2000;

/**
 * The calls to a site's agent API. They go to fixed paths on the origin that the user named and follow no redirect, so
 * nothing that a server says can lead the credential elsewhere.
 */
export class AgentApi {
  readonly #settings: Settings;
  #assertion?: string;
  #prover?: Promise<Prover>;
  #clockOffsetMs = 0;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#assertion = settings.assertion;
  }

  /** By the site's clock, which decides when a contract expires and whether a proof is fresh. */
  now(): number {
    return Date.now() + this.#clockOffsetMs;
  }

  async prove(method: string, url: URL, token?: string): Promise<string> {
    this.#prover ??= createProver();
    return (await this.#prover)(method, url, this.now(), token);
  }

  discover(signal?: AbortSignal): Promise<Discovery> {
    return this.#call<Discovery>(PATHS.discovery, 'idempotency', async () => ({}), signal);
  }

  /** `path` is what follows /admission/contracts. */
  contracts<T extends Contract>(method: string, path: string, signal?: AbortSignal, body?: object): Promise<T> {
    const init = async (): Promise<RequestInit> => {
      const credential = await this.#credential();
      const headers = {
        ...(credential && { authorization: `Bearer ${credential}` }),
        ...(body && { 'content-type': 'application/json' }),
      };
      return { method, headers, body: body && JSON.stringify(body) };
    };
    return this.#call<T>(PATHS.contracts + path, 'budget', init, signal);
  }

  async token(contract: string, scope: string, signal?: AbortSignal): Promise<TokenReply> {
    const init = async (url: URL): Promise<RequestInit> => ({
      method: 'POST',
      body: new URLSearchParams({ grant_type: JWT_BEARER_GRANT, assertion: await this.#credential(), contract, scope }),
      headers: this.#settings.dpop ? { dpop: await this.prove('POST', url) } : {},
    });
    const reply = await this.#call<TokenReply>(PATHS.token, 'access_token', init, signal);
    this.#assertion = reply.assertion ?? this.#assertion;
    return reply;
  }

  /** Empty where a client certificate is the credential. */
  async #credential(): Promise<string> {
    const { credential } = this.#settings;
    const given = this.#assertion ?? (await (typeof credential === 'function' ? credential() : credential));
    const jwt = String(given ?? '').trim();
    // fetch would refuse it too, with an error that quotes the secret.
    if (/[^!-~]/.test(jwt)) throw new TypeError('The credential is not a JWT: it has spaces or line breaks inside');
    return jwt;
  }

  /** `member` is one that admitd's answer has, and another server's is unlikely to. */
  async #call<T>(
    path: string,
    member: keyof T,
    init: (url: URL) => Promise<RequestInit>,
    signal?: AbortSignal,
  ): Promise<T> {
    const { site, fetch, retryForMs } = this.#settings;
    const url = new URL(path, site);
    const prepare = async () => {
      const prepared = await init(url);
      return () => fetch(url, { ...prepared, signal, redirect: 'manual' });
    };
    // At worst a repeat leaves an unused contract behind, which takes nothing from the allowance.
    const response = await withRetries(prepare, { repeatable: true, forMs: retryForMs, signal });
    const offsetMs = Date.parse(response.headers.get('date') ?? '') - Date.now();
    this.#clockOffsetMs = Math.abs(offsetMs) > CLOCK_NOISE_MS ? offsetMs : 0;

    const reason = reasonOf(response);
    if (reason) throw await errorFrom(reason, response);
    const isJson = response.ok && response.headers.get('content-type')?.includes('json');
    const reply = isJson ? ((await response.json()) as T | null) : null;
    if (reply?.[member] !== undefined) return reply;
    await discard(response);
    throw new Error(`${url} answered ${response.status}, and not as admitd does. Is the site's URL right?`);
  }
}
