import type { Contract, Discovery } from '../protocol/contract.ts';
import { HEADERS } from '../protocol/names.ts';
import { AgentApi } from './agent-api.ts';
import { ContractOverError, errorForState } from './errors.ts';
import type { Settings } from './options.ts';
import { Queue } from './queue.ts';
import { Renewal } from './renewal.ts';
import { shared, sleep } from './waiting.ts';

/** Under the idle time-outs that proxies commonly have. */
const LONG_POLL_S = 25;
const SHORT_POLL_MS = 1000;
/** The share of a token's life after which it is replaced. */
const TOKEN_USE = 0.8;

export interface Token {
  readonly value: string;
  readonly type: string;
  readonly staleAt: number;
}

/** One contract, from negotiation to its end, and the token for it. */
export class Session {
  readonly settings: Settings;
  readonly queue: Queue;
  readonly #api: AgentApi;
  readonly #renewal: Renewal;
  #contract?: Contract;
  #discovery?: Discovery;
  #token?: Token;
  #hadToken = false;
  #over?: ContractOverError;

  constructor(settings: Settings, parent?: Session) {
    this.settings = settings;
    this.queue = new Queue(parent?.queue);
    this.#api = new AgentApi(settings);
    this.#discovery = parent ? parent.#discovery : undefined;
    this.#renewal = new Renewal(
      () => this.update('POST', '/renew'),
      () => this.#api.now(),
    );
  }

  get id(): string | undefined {
    return this.#contract?.id ?? this.settings.contract;
  }

  get keyRules(): Discovery['idempotency']['routes'] {
    return this.#discovery?.idempotency.routes ?? [];
  }

  /** The contract, once it is active. */
  async open(signal?: AbortSignal): Promise<Contract> {
    if (!this.#over && !(this.#discovery && this.#contract?.state === 'active')) await this.#approved(signal);
    if (this.#over) throw this.#over;
    return this.#contract as Contract;
  }

  /** The contract as it is now, in any state. */
  readonly status = shared((signal) =>
    this.id === undefined ? this.#negotiate(signal) : this.update('GET', '', signal),
  );

  /** Makes a call about the contract. */
  call<T extends Contract>(method: string, path: string, signal?: AbortSignal, body?: object): Promise<T> {
    return this.#watch(this.#api.contracts<T>(method, `/${encodeURIComponent(this.id ?? '')}${path}`, signal, body));
  }

  /** Makes a call that answers with the contract. */
  async update(method: string, path: string, signal?: AbortSignal): Promise<Contract> {
    return this.#adopt(await this.call<Contract>(method, path, signal));
  }

  /** Adds the token and its proof to a request's headers. */
  async authorize(headers: Headers, method: string, url: URL, signal: AbortSignal): Promise<Token> {
    if (this.#over) throw this.#over;
    const token = this.#token && Date.now() < this.#token.staleAt ? this.#token : await this.#refresh(signal);
    if (headers.has('authorization')) headers.set(HEADERS.token, token.value);
    else headers.set('authorization', `${token.type} ${token.value}`);
    if (token.type === 'DPoP') headers.set('dpop', await this.#api.prove(method, url, token.value));
    return token;
  }

  /** Requests that were refused together name the same token, and so cause one refresh between them. */
  distrust(token: Token | undefined): void {
    if (this.#token === token) this.#token = undefined;
  }

  /** Once the contract is over, nothing more is sent under it. */
  note(error: unknown): void {
    if (!(error instanceof ContractOverError)) return;
    this.#over ??= error;
    this.#renewal.stop();
    this.queue.close(this.#over);
  }

  readonly #approved = shared(async (signal) => {
    const known = this.#contract !== undefined;
    this.#discovery ??= await this.#api.discover(signal);
    let contract = await this.status(signal);
    if (contract.state === 'pending' && !known) this.settings.onPending?.(contract);
    while (contract.state === 'pending') {
      contract = await this.update('GET', `?wait=${LONG_POLL_S}`, signal).catch(async (error) => {
        // The site bounds its long polls, and a person may take far longer to answer than a retry is given.
        if (error.reason !== 'in_flight_exceeded') throw error;
        await sleep(SHORT_POLL_MS, signal);
        return this.status(signal);
      });
    }
  });

  readonly #refresh = shared(async (signal): Promise<Token> => {
    // An operator may have amended the terms, or the site its rules, since the last token.
    if (this.#hadToken) [this.#discovery] = await Promise.all([this.#api.discover(signal), this.status(signal)]);
    const { id, budget } = await this.open(signal);
    const askedAt = Date.now();
    const reply = await this.#watch(this.#api.token(id, budget.mutations > 0 ? 'read mutate' : 'read', signal));
    this.#hadToken = true;
    this.#token = {
      value: reply.access_token,
      type: reply.token_type,
      staleAt: askedAt + reply.expires_in * 1000 * TOKEN_USE,
    };
    return this.#token;
  });

  async #negotiate(signal: AbortSignal): Promise<Contract> {
    if (this.#over) throw this.#over;
    const { offer, purpose, scope, budget, ttl } = this.settings;
    const body = { offer, purpose, scope, budget, ttl };
    return this.#adopt(await this.#watch(this.#api.contracts<Contract>('POST', '', signal, body)));
  }

  #adopt(contract: Contract): Contract {
    if (contract.budget.mutations > 0 && this.#contract?.budget.mutations === 0) this.#token = undefined;
    this.#contract = contract;
    this.queue.follow(contract.budget);
    if (this.settings.renew && !this.#over) this.#renewal.follow(contract);
    this.note(errorForState(contract));
    return contract;
  }

  #watch<T>(call: Promise<T>): Promise<T> {
    return call.catch((error) => {
      this.note(error);
      throw error;
    });
  }
}
