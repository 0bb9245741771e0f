// What an agent does, from its first contract to its last refusal.
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent } from './agent.ts';
import type { Attempt, Credential, Workload } from './history.ts';
import { type Random, randomness } from './random.ts';
import { ORGS, WORK, type World } from './world.ts';

/** Longer than the promise to cut a stream, so that one which is not cut shows. */
const WATCH_MS = 7000;
const WORKERS = WORK.in_flight + 2;
const PLANS = ['exact', 'revoked', 'rough', 'expiring', 'rough', 'revoked'] as const;
const GENTLE = ['read', 'read', 'read', 'stream', 'write', 'keyed', 'keyed', 'forbidden'] as const;
const ROUGH = [...GENTLE, 'abortedRead', 'abortedStream', 'abortedKeyed', 'abortedKeyed', 'rejected'] as const;

const isFinal = (outcome: Attempt['outcome']) => /^(requests_exhausted|contract_)/.test(`${outcome}`);

async function act(agent: Agent, random: Random): Promise<Attempt['outcome']> {
  const credential = random.pick(agent.credentials);
  const [holdMs, abortAfterMs] = [random.between(50, 600), random.between(1, 60)];
  const action = random.pick(agent.workload.plan === 'exact' ? GENTLE : ROUGH);
  switch (action) {
    case 'read':
    case 'write':
      return agent.attempt(agent.prepare(action), credential);
    case 'stream':
      return agent.attempt(agent.prepare('stream'), credential, { holdMs });
    case 'abortedRead':
      return agent.attempt(agent.prepare('read'), credential, { abortAfterMs: abortAfterMs % 4 });
    case 'abortedStream':
      return agent.attempt(agent.prepare('stream'), credential, { holdMs, abortAfterMs });
    case 'rejected':
      return agent.attempt(agent.prepare('read'), credential, { headers: { 'x-reject': 'yes' } });
    case 'keyed':
      return agent.finish(agent.prepare('keyed'), credential, holdMs % 80);
    case 'abortedKeyed': {
      const ask = agent.prepare('keyed');
      await agent.attempt(ask, credential, { holdMs: 100, abortAfterMs });
      return agent.finish(ask, credential, 100);
    }
    case 'forbidden': {
      const [prefix, token] = random.pick([
        ['/admin', credential.token],
        ['/work', ''],
        ['/work', `${credential.token.slice(0, -8)}AAAAAAAA`],
      ]);
      const headers = { 'admission-contract': credential.contract };
      return agent.attempt(agent.prepare('forbidden', prefix), { ...credential, token }, { headers });
    }
  }
}

/** Tries every way of getting more. */
async function askAgain(agent: Agent, contract: string) {
  await agent.negotiate();
  await agent.delegate(contract);
  await agent.addToken(contract);
}

/**
 * Revokes a contract under an open stream. A replica remembers that a token was refused, so `spare`, which none has seen,
 * is what tests Redis's own memory later.
 */
async function endInRevocation(agent: Agent, contract: string, afterMs: number, spares: Spare[]) {
  const spare = await agent.newToken(contract);
  const watching = agent.attempt(agent.prepare('stream'), agent.credentials[0], { holdMs: WATCH_MS });
  await sleep(afterMs);
  if ((await agent.revoke(contract)) && spare) spares.push({ agent, spare });
  await askAgain(agent, contract);
  await Promise.all([watching, ...agent.credentials.map((each) => agent.attempt(agent.prepare('read'), each))]);
}

export interface Spare {
  agent: Agent;
  spare: Credential;
}

export interface Stage {
  world: World;
  seed: string;
  signal: AbortSignal;
  spares: Spare[];
}

export async function runEpisode({ world, seed, signal, spares }: Stage, lane: number, serial: number) {
  const name = `agent-${lane}-${serial}`;
  const random = randomness(seed, name);
  const plan: Workload['plan'] = PLANS[(lane + serial) % PLANS.length];
  const agent = new Agent(world, name, random.pick(ORGS), plan);
  const contract = await agent.negotiate(plan === 'expiring' ? { ttl: '1s' } : {});
  if (!contract) return agent.retire();

  const sideshows: Promise<unknown>[] = [];
  if (plan === 'expiring') {
    agent.workload.stoppedAt = Date.parse(contract.expires_at) - Date.now() + performance.now();
    sideshows.push(agent.attempt(agent.prepare('stream'), agent.credentials[0], { holdMs: WATCH_MS }));
  } else {
    await askAgain(agent, contract.id);
    if (plan === 'revoked') sideshows.push(endInRevocation(agent, contract.id, random.between(100, 900), spares));
  }
  const work = async (worker: number) => {
    const choices = randomness(seed, name, worker);
    // An agent that is never refused would otherwise go on for ever.
    for (let turn = 0; turn < 4 * WORK.requests && !signal.aborted; turn++) {
      const outcome = await act(agent, choices);
      if (outcome === 'requests_exhausted') agent.workload.exhausted = true;
      if (isFinal(outcome)) return;
    }
  };
  await Promise.all([...sideshows, ...Array.from({ length: WORKERS }, (_, worker) => work(worker))]);
  agent.retire();
}

/**
 * Readies the two writes that a failover must not lose. `provoke` makes them, once each, while replicas are behind, and
 * `probe` tests afterwards whatever was acknowledged.
 */
export async function prepareDurableWrites(world: World, org: string) {
  const serial = world.history.faults.length;
  const writer = new Agent(world, `writer-${serial}`, org, 'rough');
  const victim = new Agent(world, `victim-${serial}`, org, 'revoked');
  const [, { id }] = await Promise.all([writer.negotiate(), victim.negotiate()]);
  const write = writer.prepare('keyed');
  let isRevoked = false;
  return {
    async provoke() {
      [isRevoked] = await Promise.all([
        victim.revoke(id, { once: true }),
        writer.attempt(write, writer.credentials[0]),
      ]);
    },
    async probe() {
      if (!isRevoked) await victim.revoke(id);
      await victim.attempt(victim.prepare('read'), victim.credentials[0]);
      await writer.finish(write, writer.credentials[0]);
      for (const agent of [writer, victim]) agent.retire();
    },
  };
}
