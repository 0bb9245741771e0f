// One workload's side of the traffic. It writes down what it sends and gets, and judges nothing.
import { Agent as HttpAgent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { PATHS } from '../../src/protocol/names.ts';
import type { Reply, SendOptions } from '../support/index.ts';
import { type Ask, type Attempt, type Credential, lasting, type Workload } from './history.ts';
import { STEADY, WORK, type World } from './world.ts';

const PAUSE_MS = 50;
const PATIENCE_MS = 60_000;

/** Outcomes after which the same request may fare better. */
const PASSING = new Set(['aborted', 'broken', 'unavailable', 'in_flight_exceeded', 'idempotency_in_progress']);
const isPassing = (outcome: Attempt['outcome']) => PASSING.has(`${outcome}`) || Number(outcome) >= 500;

/** Repeats a call for as long as faults get in its way. */
export async function insist(call: () => Promise<Reply>): Promise<Reply> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const reply = await call().catch(() => undefined);
    if (reply && reply.status < 500 && reply.status !== 429) return reply;
    if (performance.now() > deadline) throw new Error(`no service for a minute: ${reply?.text}`);
    await sleep(PAUSE_MS);
  }
}

export class Agent {
  readonly workload: Workload;
  readonly credentials: Credential[] = [];
  readonly #world: World;
  readonly #jwt: Promise<string>;
  // Oldest first, so that no connection sits idle through a drain.
  readonly #connections = new HttpAgent({ keepAlive: true, scheduling: 'fifo' });
  #asked = 0;

  constructor(world: World, name: string, org: string, plan: Workload['plan']) {
    this.#world = world;
    this.#jwt = world.site.jwt({ sub: name, task: name, org });
    this.workload = { ...lasting(), name, org, plan, budget: plan === 'steady' ? STEADY : WORK };
    world.history.workloads.push(this.workload);
  }

  /** Resolves to the contract, or to nothing if it was refused. */
  async negotiate(terms = {}) {
    const offer = this.workload.plan === 'steady' ? 'steady' : 'work';
    const jwt = await this.#jwt;
    const { status, json } = await insist(() => this.#world.site.negotiate(jwt, { offer, ...terms }));
    return status === 201 && (await this.addToken(json.id)) ? json : undefined;
  }

  async delegate(parent: string) {
    const how = { token: await this.#jwt, json: { purpose: 'a part of the work' } };
    const { status, json } = await insist(() => this.#world.site.send(`${PATHS.contracts}/${parent}/children`, how));
    if (status === 201) await this.addToken(json.id, json.assertion);
  }

  async addToken(contract: string, assertion?: string) {
    const credential = await this.newToken(contract, assertion);
    return credential && this.credentials.push(credential);
  }

  async newToken(contract: string, assertion?: string): Promise<Credential | undefined> {
    const jwt = assertion ?? (await this.#jwt);
    const scope = this.workload.budget.mutations > 0 ? 'read mutate' : 'read';
    const { json } = await insist(() => this.#world.site.requestToken(jwt, { contract, scope }));
    return json.access_token && { contract, token: json.access_token };
  }

  prepare(kind: Ask['kind'], prefix = '/work'): Ask {
    const path = `${prefix}/${this.workload.name}/${this.#asked++}`;
    const ask = { path, workload: this.workload, kind, attempts: [], executions: [] };
    this.#world.history.asks.set(path, ask);
    return ask;
  }

  /** `holdMs` is how long the origin takes. */
  async attempt(
    ask: Ask,
    { contract, token }: Credential,
    { holdMs, abortAfterMs, headers }: { holdMs?: number; abortAfterMs?: number } & Pick<SendOptions, 'headers'> = {},
  ) {
    const attempt: Attempt = { ...lasting(), contract, outcome: 'broken' };
    ask.attempts.push(attempt);
    const signal = abortAfterMs === undefined ? undefined : AbortSignal.timeout(abortAfterMs);
    try {
      const reply = await this.#world.site.send(holdMs ? `${ask.path}?hold=${holdMs}` : ask.path, {
        token,
        signal,
        agent: this.#connections,
        json: ask.kind === 'write' || ask.kind === 'keyed' ? { order: ask.path } : undefined,
        headers: { ...headers, 'idempotency-key': ask.kind === 'keyed' ? ask.path : undefined },
      });
      attempt.outcome = reply.json?.reason ?? reply.status;
      attempt.text = reply.text;
    } catch {
      if (signal?.aborted) attempt.outcome = 'aborted';
    }
    attempt.to = performance.now();
    if (attempt.outcome !== 'aborted' && isPassing(attempt.outcome)) await sleep(PAUSE_MS);
    return attempt.outcome;
  }

  /** Retries a keyed write until it has an answer, and then once more, as a client that lost the answer would. */
  async finish(ask: Ask, credential: Credential, holdMs?: number) {
    const deadline = performance.now() + PATIENCE_MS;
    while (isPassing(await this.attempt(ask, credential, { holdMs }))) {
      if (performance.now() > deadline) throw new Error(`${ask.path} had no answer for a minute`);
    }
    return this.attempt(ask, credential, { holdMs });
  }

  /** Resolves to whether the revocation was acknowledged. */
  async revoke(contract: string, { once = false } = {}) {
    this.workload.revocation ??= { contract, askedAt: performance.now() };
    const call = () => this.#world.site.operator(`/v1/contracts/${contract}/revoke`, { json: { reason: 'chaos' } });
    const { status } = await (once ? call() : insist(call));
    if (status === 200) this.workload.stoppedAt ??= performance.now();
    return status === 200;
  }

  retire() {
    this.workload.to = performance.now();
    this.#connections.destroy();
  }
}
