// How the console and the CLI call the operator API. It needs nothing but fetch.
import type { Problem } from './contract.ts';
import type { LiveEvent, Session } from './operator.ts';

const TIMEOUT_MS = 30_000;
/** A feed sends an empty line every few seconds, so one that is silent for this long has been lost. */
const SILENCE_MS = 20_000;

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;

/** The API refused the call. A status of 0 means that no answer came. */
export class CallError extends Error {
  readonly status: number;
  readonly reason?: string;

  constructor(status: number, message: string, reason?: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }

  /** Whether the same call may work later. */
  get isPassing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export class OperatorClient {
  readonly #base: URL;
  readonly #credential: string;

  /** `base` ends in a slash. */
  constructor(base: URL, credential: string) {
    this.#base = base;
    this.#credential = credential;
  }

  /** Who is signed in. It also tells the operator API from the site's edge, or a server that says 200 to anything. */
  async session(): Promise<Session> {
    const session = await this.get<Session | null>('v1/session').catch((error: CallError) => {
      if (error.reason !== 'not_found' && error.reason !== 'token_missing') throw error;
    });
    if (session?.role && session.site) return session;
    throw new CallError(
      0,
      `${this.#base} is not admitd's operator API, which has a port of its own (9003 by default).`,
    );
  }

  get<T>(path: string, query: Query = {}): Promise<T> {
    return this.#json(path, query, {});
  }

  send<T>(method: 'POST' | 'DELETE', path: string, body: object): Promise<T> {
    return this.#json(path, {}, { method, body: JSON.stringify(body) });
  }

  /** Yields the events as they come, in batches; the first is empty. It always ends by throwing, even when stopped. */
  async *follow(filter: Query, stop: AbortSignal): AsyncGenerator<LiveEvent[], never> {
    const silence = new AbortController();
    const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
    let timer = watch();
    try {
      const { body } = await this.#fetch('v1/events', filter, { signal: AbortSignal.any([stop, silence.signal]) });
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = ''; ; timer = watch()) {
        const chunk = await reader?.read().catch(() => undefined);
        clearTimeout(timer);
        if (!chunk || chunk.done) throw new CallError(0, `The feed from ${this.#base.origin} has ended.`);
        const lines = (rest + chunk.value).split('\n');
        rest = lines.pop() ?? '';
        yield lines.filter(Boolean).map((line) => JSON.parse(line) as LiveEvent);
      }
    } finally {
      clearTimeout(timer);
      silence.abort();
    }
  }

  async #json<T>(path: string, query: Query, init: RequestInit): Promise<T> {
    const response = await this.#fetch(path, query, { ...init, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return (await response.json().catch(() => {
      throw new CallError(0, `${this.#base.origin} did not answer as admitd's operator API does.`);
    })) as T;
  }

  async #fetch(path: string, query: Query, init: RequestInit): Promise<Response> {
    if (!/^[!-~]+$/.test(this.#credential)) throw new CallError(401, 'A token is ASCII, with no space in it.');
    const url = new URL(path, this.#base);
    for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, `${value}`);
    const headers = { authorization: `Bearer ${this.#credential}`, 'content-type': 'application/json' };
    const response = await fetch(url, { ...init, headers, redirect: 'error' }).catch((error: Error) => {
      const cause = (error.cause as Error | undefined)?.message || error.message;
      throw new CallError(0, `Cannot reach ${this.#base.origin}: ${cause}`);
    });
    if (response.ok) return response;
    const problem = (await response.json().catch(() => undefined)) as Partial<Problem> | undefined;
    if (problem?.title)
      throw new CallError(response.status, `${problem.title}. ${problem.detail ?? ''}`, problem.reason);
    throw new CallError(0, `${this.#base.origin} answered ${response.status}, not as admitd's operator API does.`);
  }
}
