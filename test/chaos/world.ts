// The system under test: Envoy, three replicas, Redis behind fault proxies, and an origin that writes the history.
import { setTimeout as sleep } from 'node:timers/promises';
import { debuglog } from 'node:util';
import { tenantTag } from '../../src/redis/ids.ts';
import { type SiteOptions, startSite } from '../support/index.ts';
import { startCluster, startSentinel, startStandalone } from '../support/redis-topologies.ts';
import { addLaterFilter, clockOffBy } from '../support/sabotage.ts';
import { type Execution, History, lasting } from './history.ts';

/** NODE_DEBUG=chaos shows what the replicas and Envoy log. */
const debug = debuglog('chaos');

export const TOPOLOGIES = { standalone: startStandalone, sentinel: startSentinel, cluster: startCluster };
export type TopologyName = keyof typeof TOPOLOGIES;

export const WORK = { in_flight: 3, requests: 40, mutations: 10 };
export const STEADY = { in_flight: 8, requests: 10_000_000, mutations: 0 };

export const policyFor = (ttl: string) => ({
  offers: {
    work: { scope: [{ prefix: '/work' }], budget: WORK, ttl, approval: 'auto' },
    steady: { scope: [{ prefix: '/work' }], budget: STEADY, ttl: '1d' },
  },
});

export const tagOfOrg = (org: string) => tenantTag(`test:${org}`);

/** One tenant on each shard of the cluster. */
export const ORGS = ['cedar', 'amber', 'ember'];

export async function startWorld(topology: TopologyName, options: Partial<SiteOptions> = {}) {
  const history = new History();
  // With `everysec`, a busy disk can hold back even the write() of an acknowledged command.
  const settings = ['appendonly yes', 'appendfsync no'];
  const redis = await TOPOLOGIES[topology]({ proxied: true, settings, downAfterMs: 2000 });
  let bootstrap: object = {};
  const site = await startSite({
    policy: policyFor('1h'),
    replicas: 3,
    redis: redis.flags.redis,
    env: (replica) => ({ ...redis.env, ...(replica === 1 && { NODE_OPTIONS: clockOffBy(10_000) }) }),
    editEnvoy(config) {
      addLaterFilter(config);
      bootstrap = config;
    },
    onLine: (line, _stream, source) => debug('%s: %s', source, line),
    onDeath: (source, how) => history.violations.push(`${source} died unasked (${how})`),
    ...options,
  });

  let serial = 0;
  site.origin.handle('/', async ({ path, headers }, response) => {
    const execution: Execution = { ...lasting(), contract: headers['admission-contract'] as string };
    const [name, holdMs] = path.split('?hold=');
    history.asks.get(name)?.executions.push(execution);
    site.origin.reset();
    const gone = new AbortController();
    response.on('close', () => gone.abort());
    // A write keeps its client waiting for the head, and a stream for the rest of its body.
    if (holdMs && !headers['idempotency-key']) response.write('first\n');
    if (holdMs) await sleep(Number(holdMs), undefined, gone).catch(() => {});
    execution.to = performance.now();
    execution.interrupted = gone.signal.aborted;
    response.end(`execution ${++serial}\n`);
  });

  const world = {
    topology,
    history,
    redis,
    site,
    bootstrap,
    /** The one that is running: a rolling restart replaces it. */
    envoy: site.envoy,
    async stop() {
      await world.envoy.kill();
      await Promise.all([site.stop(), redis.stop()]);
    },
  };
  return world;
}

export type World = Awaited<ReturnType<typeof startWorld>>;
