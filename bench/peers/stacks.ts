// The stacks that people use instead of admitd, each behind an Envoy of its own.
import { Redis } from 'ioredis';
import { startRedis } from '../../src/dev/redis.ts';
import { bearer } from '../clients/http.ts';
import type { Context } from '../context.ts';
import type { Subject } from '../measure/compare.ts';
import type { Processes } from '../measure/usage.ts';
import type { Origin } from '../rigs/origin.ts';
import { PAGE_PATH, readingPage } from '../rigs/page.ts';
import { startPeerEdge } from './edge.ts';
import { startLimitador, startOpa, startRatelimit } from './services.ts';
import { issuePeerToken } from './token.ts';

export const STACKS = [
  { name: 'A: OPA + ratelimit', peer: 'A', usesOpa: true, limiter: 'ratelimit' },
  { name: 'B: jwt_authn + RBAC + ratelimit', peer: 'B', usesOpa: false, limiter: 'ratelimit' },
  { name: 'B: jwt_authn + RBAC + Limitador', peer: 'B', usesOpa: false, limiter: 'limitador' },
] as const;

type Stack = (typeof STACKS)[number];

async function startStack(context: Context, { name, usesOpa, limiter }: Stack, origin: Origin): Promise<Subject> {
  const { own, peers } = context;
  const { token, jwksFile } = await issuePeerToken();
  const redis = own(await startRedis());
  const counter = await (limiter === 'ratelimit' ? startRatelimit : startLimitador)(context, peers[limiter]!, redis);
  const opa = usesOpa ? await startOpa(context, peers.opa!, jwksFile) : undefined;
  const { client, pid } = await startPeerEdge(context, {
    filters: [...(opa ? ['opa'] : ['jwt_authn', 'rbac']), 'ratelimit'],
    originUrl: origin.url,
    jwksFile,
    services: { limiter: counter.port, ...(opa && { opa: opa.port }) },
  });
  const call = readingPage(client, bearer(token));

  // A peer that let everything through, or counted nothing, would look fast.
  await client.send({ path: PAGE_PATH, headers: bearer(`${token.slice(0, -8)}AAAAAAAA`) }, opa ? 403 : 401);
  await client.send({ path: '/admin', headers: bearer(token) }, 403);
  await call();
  const store = new Redis(redis.url);
  const keys = await store.dbsize().finally(() => store.disconnect());
  if (keys === 0) throw new Error(`${name} counted nothing in Redis`);

  const services: Processes = opa
    ? { 'service: OPA': opa.pid, 'service: ratelimit': counter.pid }
    : { service: counter.pid };
  return {
    call,
    processes: { ...services, Redis: redis.pid, Envoy: pid },
    witness: origin.witness(),
  };
}

/** The stacks whose binaries were given. */
export async function startPeerStacks(context: Context, origin: Origin): Promise<Record<string, Subject>> {
  const subjects: Record<string, Subject> = {};
  for (const stack of STACKS) {
    if (!context.peers[stack.limiter] || (stack.usesOpa && !context.peers.opa)) continue;
    subjects[stack.name] = await startStack(context, stack, origin);
  }
  return subjects;
}
