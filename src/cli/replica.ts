// One replica, from its first listener to the end of its drain.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { destination, pino } from 'pino';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { EnvoyServer, type GrpcTls } from '../envoy/server.ts';
import { createAgentApi } from '../http/agent/api.ts';
import { createProbes, withReadiness } from '../http/probes.ts';
import { Relay } from '../http/relay/relay.ts';
import { addSpans } from '../http/spans.ts';
import { openTraces } from '../telemetry/traces.ts';
import { openCore } from './core.ts';
import { durationOf } from './durations.ts';
import { formatAddress, naming } from './flags.ts';
import { openOperatorSide } from './operator-side.ts';
import type { ServeFlags } from './serve.ts';

/** How long to wait for Redis to learn what became of the keyed writes that a drain cut short. */
const LAST_MOVES_MS = 1000;

function grpcTlsOf({ grpcCert: certFile, grpcKey: keyFile, grpcCa: caFile }: ServeFlags): GrpcTls | undefined {
  if (certFile && keyFile) return { certFile, keyFile, caFile };
  if (certFile || keyFile || caFile) throw new Error('gRPC over TLS needs both --grpc-cert and --grpc-key');
  return undefined;
}

export async function runReplica(flags: ServeFlags): Promise<never> {
  const drainDelayMs = durationOf('--drain-delay', flags.drainDelay);
  const drainTimeoutMs = durationOf('--drain-timeout', flags.drainTimeout);
  const tls = grpcTlsOf(flags);
  const stopped = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);

  const log = pino(
    { level: flags.logLevel, timestamp: pino.stdTimeFunctions.isoTime },
    destination({ dest: 2, sync: false, maxLength: 1024 * 1024 }),
  );
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const traces = await openTraces(log);
  const core = await openCore(flags, log, registry);

  const operatorSide = await openOperatorSide(flags, core);
  core.recorder.also(operatorSide.sink);

  let ready = false;
  const probes = createProbes(registry, () => ready);
  const envoy = new EnvoyServer({ ...core, wiring: flags.wiring }, traces);
  const agentApi = withReadiness(createAgentApi(core), () => ready);
  if (traces) {
    core.recorder.also(traces);
    addSpans(agentApi, traces);
  }
  const relay = new Relay({ ...core, returnUrl: flags.relayReturn, isReady: () => ready });
  const [grpcPort, agent, operator, metrics] = await Promise.all([
    naming(tls ? '--grpc or its TLS files' : '--grpc', () => envoy.listen(formatAddress(flags.grpc), tls)),
    naming('--agent', () => agentApi.listen(flags.agent)),
    naming('--operator', () => operatorSide.api.listen(flags.operator)),
    naming('--metrics', () => probes.listen(flags.metrics)),
    naming('--relay', () => once(relay.server.listen({ ...flags.relay, backlog: 4096 }), 'listening')),
  ]);
  ready = true;
  log.info({ grpc: formatAddress({ ...flags.grpc, port: grpcPort }), agent, operator, metrics }, 'ready');

  await stopped;
  log.info('draining');
  ready = false;
  envoy.health.withdraw();
  await sleep(drainDelayMs);
  await Promise.race([
    Promise.allSettled([
      relay.drain(),
      envoy.drain().then(() => core.settler.idle()),
      agentApi.close(),
      operatorSide.close(),
    ]),
    sleep(drainTimeoutMs),
  ]);
  envoy.close();
  await Promise.race([core.settler.idle(), sleep(LAST_MOVES_MS)]);
  await Promise.all([core.close(), traces?.close()]);
  log.info('stopped');
  process.exit(0);
}
