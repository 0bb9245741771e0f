// Keeps agents busy until it is stopped.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/index.ts';
import { Agent, insist } from './agent.ts';
import { runEpisode, type Spare } from './episodes.ts';
import { ORGS, STEADY, type World } from './world.ts';

const LANES = 6;
const TOKEN_REFRESH_MS = 120_000;

/** A well-behaved agent: one short request at a time. It shows whether there is service, and what is charged for it. */
async function startSteady(world: World, org: string, seed: string, signal: AbortSignal) {
  const agent = new Agent(world, `steady-${org}-${seed}`, org, 'steady');
  const { id } = await agent.negotiate();
  const counts = { executed: 0, failed: 0 };
  let streak = 0;
  let step: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(job: () => Promise<T>) => {
    const result = step.then(job);
    step = result.catch(() => {});
    return result;
  };

  async function run() {
    for (let tokenAt = performance.now(); !signal.aborted; await sleep(5)) {
      if (performance.now() - tokenAt > TOKEN_REFRESH_MS && (await agent.addToken(id))) tokenAt = performance.now();
      await inTurn(async () => {
        const ask = agent.prepare('read');
        const passed = (await agent.attempt(ask, agent.credentials.at(-1)!)) === 200;
        counts.executed += ask.executions.length;
        counts.failed += passed ? 0 : 1;
        streak = passed ? streak + 1 : 0;
      });
    }
    agent.retire();
  }

  return {
    done: run(),
    /** Enough passes in a row to have been through every replica. */
    isServed() {
      streak = 0;
      return until(() => streak >= 12, 60_000);
    },
    /** Read between two requests. */
    balance: () =>
      inTurn(async () => {
        const { json } = await insist(() => world.site.operator(`/v1/contracts/${id}`));
        return { ...counts, charged: STEADY.requests - json.remaining.requests };
      }),
  };
}

export async function startTraffic(world: World, seed: string, firstSerial = 0) {
  const stopping = new AbortController();
  const { signal } = stopping;
  const spares: Spare[] = [];
  const steady = await Promise.all(ORGS.map((org) => startSteady(world, org, seed, signal)));
  await world.redis.settled();
  const lanes = Array.from({ length: LANES }, async (_, lane) => {
    for (let serial = firstSerial; !signal.aborted; serial++)
      await runEpisode({ world, seed, signal, spares }, lane, serial);
  });
  const done = Promise.all([...lanes, ...steady.map(({ done }) => done)]).catch((error) => {
    world.history.violations.push(`an agent gave up: ${error.stack}`);
  });

  return {
    isServed: () => Promise.all(steady.map((agent) => agent.isServed())),
    balances: () => Promise.all(steady.map((agent) => agent.balance())),
    async stop() {
      stopping.abort();
      await done;
      for (const { agent, spare } of spares) {
        await agent.attempt(agent.prepare('read'), spare);
        agent.retire();
      }
    },
  };
}

export type Traffic = Awaited<ReturnType<typeof startTraffic>>;
