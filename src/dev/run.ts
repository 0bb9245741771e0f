// `admitd dev`: the local stack, with a sample for whatever the user did not give.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import type { EnvoyOptions } from '../envoy/config/options.ts';
import { isLoopback } from '../policy/host.ts';
import type { Wiring } from '../protocol/request.ts';
import { curlLines, runDemo } from './demo.ts';
import { type DevPolicy, policyAsGiven, policyWithSampleIssuer, samplePolicy } from './dev-policy.ts';
import { scratchFolder } from './leftovers.ts';
import { freePort } from './ports.ts';
import { startSampleOrigin } from './sample-origin.ts';
import { type Stack, startStack } from './stack.ts';

export interface DevFlags {
  readonly policy?: string;
  readonly sampleIssuer?: boolean;
  readonly origin?: URL;
  readonly port?: number;
  readonly replicas: number;
  readonly redis?: string;
  readonly events?: string;
  readonly wiring: Wiring;
  readonly demo?: boolean;
  readonly json?: boolean;
}

/** A replica's warnings and errors. It starts without Redis or an issuer's keys, and says so only in its log. */
const TROUBLE = /^\{"level":[4-6]0,/;

const print = (line: string): void => void process.stdout.write(`${line}\n`);
const warn = (line: string): void => void process.stderr.write(`${line}\n`);

function choosePolicy({ policy, sampleIssuer, wiring }: DevFlags): DevPolicy | Promise<DevPolicy> {
  if (policy === undefined) return samplePolicy(wiring);
  return sampleIssuer ? policyWithSampleIssuer(policy, wiring, warn) : policyAsGiven(policy, wiring);
}

/** An origin is trusted as Node would trust it, and one elsewhere is called by its own name. */
function originOptions(url: URL): EnvoyOptions['origin'] {
  const rewriteHost = !isLoopback(url.hostname);
  if (url.protocol === 'http:') return { url, rewriteHost };
  const ca = join(scratchFolder(), 'roots.pem');
  const extra = process.env.NODE_EXTRA_CA_CERTS;
  writeFileSync(ca, [...rootCertificates, extra ? readFileSync(extra, 'utf8') : ''].join('\n'));
  return { url, rewriteHost, ca };
}

function printJson({ edge, operatorToken, redisUrl, replicas }: Stack, { issuerUrl }: DevPolicy): void {
  print(
    JSON.stringify({
      edge,
      operator: replicas[0]?.operator,
      operator_token: operatorToken,
      redis: redisUrl,
      replicas: replicas.map(({ pid, grpc, metrics, operator }) => ({ pid, grpc, metrics, operator })),
      issuer: issuerUrl,
    }),
  );
}

function printSummary(stack: Stack, policy: DevPolicy, origin: URL, eventsFile?: string): void {
  const operator = stack.replicas[0]?.operator;
  const rows = {
    Edge: `${stack.edge} (Envoy, in front of ${origin.origin})`,
    Console: `${operator}/#token=${stack.operatorToken}`,
    Commands: `export ADMITD_OPERATOR_URL=${operator} ADMITD_OPERATOR_TOKEN=${stack.operatorToken}`,
    Policy: `${policy.source} (reloaded when it changes)`,
    'Workload JWT': policy.issuerUrl
      ? `curl '${policy.issuerUrl}?sub=my-agent&task=1'`
      : "from the policy's issuers; to have them signed here instead, add --sample-issuer",
    Metrics: stack.replicas.map(({ metrics }) => `${metrics}/metrics`).join(' '),
    Events: eventsFile ?? 'below',
  };
  print('admitd is running. Ctrl-C stops everything.\n');
  for (const [name, value] of Object.entries(rows)) print(`  ${name.padEnd(14)}${value}`);
  print('');
}

async function demonstrate({ edge, operatorToken, replicas }: Stack, { issuerUrl = '' }: DevPolicy): Promise<void> {
  const site = { edge, operatorToken, issuerUrl, operator: replicas[0]?.operator ?? '' };
  await runDemo(site, print);
  print('\nTo do the same by hand, in another terminal:\n');
  for (const line of curlLines(site)) print(`  ${line}`);
  print('');
}

/** Resolves once the stack has been stopped by a signal. */
export async function runDev(flags: DevFlags): Promise<void> {
  // A reader that has what it wanted, as `| head -1` has, is no reason to stop.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  if (flags.demo && flags.wiring === 'authz') {
    throw new Error('--demo fills slots and cuts streams, which --wiring authz cannot: leave one of the two out');
  }
  const eventsFile = flags.events || process.env.ADMITD_EVENTS || undefined;
  const port = flags.port || (await freePort());
  const policy = await choosePolicy(flags);
  const origin = flags.origin ?? new URL(await startSampleOrigin());

  let isAnnounced = false;
  let drained: Promise<unknown> | undefined;
  /** A blocked stdout holds the replicas' own output up, so that they drop events and count them. */
  function forward(line: string, stream: 'stdout' | 'stderr', source: string): Promise<unknown> | undefined {
    if (stream === 'stderr' && (isAnnounced || TROUBLE.test(line))) return void warn(`${source}: ${line}`);
    if (!isAnnounced) return undefined;
    print(line);
    if (!process.stdout.writableNeedDrain) return undefined;
    drained ??= once(process.stdout, 'drain')
      .catch(() => {})
      .finally(() => {
        drained = undefined;
      });
    return drained;
  }

  let end: (fault?: Error) => void = () => {};
  const ended = new Promise<Error | undefined>((resolve) => {
    end = resolve;
  });
  const stack = await startStack({
    policyFile: policy.file,
    origin: origin.href,
    envoyOptions: { origin: originOptions(origin) },
    port,
    replicas: flags.replicas,
    wiring: flags.wiring,
    serveFlags: ['--local'],
    redis: flags.redis,
    eventsFile,
    operatorToken: process.env.ADMITD_OPERATOR_TOKEN || undefined,
    onLine: forward,
    onDeath(source, how) {
      if (source === 'Envoy') end(new Error(`Envoy ended (${how})`));
      else warn(`${source} ended (${how}); the rest keeps running`);
    },
  });
  // Until now, and on a second signal, the process just ends, and the reaper stops the rest.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => end());

  try {
    if (flags.demo) await demonstrate(stack, policy);
    if (flags.json) printJson(stack, policy);
    else printSummary(stack, policy, origin, eventsFile);
    isAnnounced = true;
    const fault = await ended;
    if (fault) throw fault;
  } finally {
    await stack.drain();
  }
}
