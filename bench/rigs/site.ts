import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { stringify } from 'yaml';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import { createSigner } from '../../src/dev/signer.ts';
import { type Stack, startStack } from '../../src/dev/stack.ts';
import type { Wiring } from '../../src/protocol/request.ts';
import { GrpcClient } from '../clients/grpc.ts';
import { HttpClient } from '../clients/http.ts';
import { Inspector } from '../clients/inspector.ts';
import type { Context } from '../context.ts';
import type { Subject } from '../measure/compare.ts';
import type { Call } from '../measure/load.ts';
import { Profiler } from '../measure/profiler.ts';
import { type Origin, startOrigin } from './origin.ts';
import { benchPolicy, ISSUER, SITE } from './policy.ts';

export interface SiteOptions {
  readonly wiring?: Wiring;
  /** Added to the usual few. */
  readonly routes?: readonly object[];
  readonly replicas?: number;
}

/** admitd with its Redis, Envoy and origin, and a client for each way in. All but `edge` lead to the first replica. */
export interface Site {
  readonly stack: Stack;
  readonly policyFile: string;
  readonly origin: Origin;
  readonly edge: HttpClient;
  readonly agentApi: HttpClient;
  readonly operatorApi: HttpClient;
  readonly grpc: GrpcClient;
  readonly redis: Redis;
  readonly inspector: Inspector;
  /** The sum of the metric's series that have the label, given as `name="value"`. */
  metric(name: string, label: string): Promise<number>;
  /** The JWT of a workload that has not been seen before. */
  newWorkload(): Promise<string>;
  /** A row whose calls go straight to admitd. */
  direct(call: Call): Subject;
  /** A row whose calls go through Envoy, and reach the origin `perCall` times each. */
  throughEnvoy(call: Call, perCall?: number): Subject;
}

const SUBJECTS = 100;

async function readMetric(metricsUrl: string, name: string, label = ''): Promise<number> {
  const lines = (await (await fetch(`${metricsUrl}/metrics`)).text()).split('\n');
  if (!lines.some((line) => line.startsWith(`# TYPE ${name} `))) throw new Error(`there is no metric ${name}`);
  const series = lines.filter((line) => line.startsWith(name) && line.includes(label));
  return series.reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
}

/** A replica that dropped events would have done less than it is measured for. */
async function checkNoEventDropped(metricsUrl: string): Promise<void> {
  const dropped = await readMetric(metricsUrl, 'admitd_events_dropped_total');
  if (dropped > 0) throw new Error(`admitd dropped ${dropped} events`);
}

export async function startSite(context: Context, options: SiteOptions = {}): Promise<Site> {
  const { own, profileFolder } = context;
  const { wiring = 'both', replicas = 1 } = options;
  const signer = await createSigner();
  const folder = scratchFolder();
  const policyFile = join(folder, 'policy.yaml');
  const policy = benchPolicy(signer.keysFile, wiring, options.routes);
  writeFileSync(policyFile, stringify(policy, { aliasDuplicateObjects: false }));

  const origin = own(await startOrigin());
  const inspectorPort = await freePort();
  const stack = own(
    await startStack({
      policyFile,
      origin: origin.url,
      wiring,
      replicas,
      eventsFile: join(folder, 'events.jsonl'),
      env: (index) => (index === 0 ? { NODE_OPTIONS: `--inspect=${LOOPBACK}:${inspectorPort}` } : {}),
    }),
  );
  const replica = stack.replicas[0]!;
  own({ stop: () => checkNoEventDropped(replica.metrics) });
  const redis = new Redis(stack.redisUrl);
  own({ stop: () => redis.disconnect() });
  const inspector = own(await Inspector.connect(inspectorPort));
  const profiler = profileFolder === undefined ? undefined : new Profiler(inspector, profileFolder);
  const processes = { service: replica.pid, Redis: stack.redis!.pid };
  let workloads = 0;

  return {
    stack,
    policyFile,
    origin,
    redis,
    inspector,
    edge: own(new HttpClient(stack.edge)),
    agentApi: own(new HttpClient(replica.agent)),
    operatorApi: own(new HttpClient(replica.operator)),
    grpc: own(new GrpcClient(replica.grpc)),
    metric: (name, label) => readMetric(replica.metrics, name, label),
    newWorkload() {
      const n = workloads++;
      return signer.sign({ iss: ISSUER, aud: SITE, sub: `crawler-${n % SUBJECTS}`, task: `task-${n}` });
    },
    direct: (call) => ({ call, processes, profiler }),
    throughEnvoy: (call, perCall = 1) => ({
      call,
      processes: { ...processes, Envoy: stack.envoy.pid },
      witness: origin.witness(perCall),
      profiler,
    }),
  };
}
