import { isIP } from 'node:net';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { Endpoint, EnvoyOptions } from '../envoy/config/options.ts';
import { isLoopback } from '../policy/host.ts';
import type { Wiring } from '../protocol/request.ts';
import { parseAddress, parseOrigin, setting, wholeNumber, wiringOption } from './flags.ts';

interface Flags {
  readonly policy?: string;
  readonly wiring: Wiring;
  readonly origin: URL;
  readonly originCa?: string;
  readonly originHttp2?: boolean;
  readonly rewriteHost?: boolean;
  readonly originServesOauth?: boolean;
  readonly listen: Endpoint;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsClientCa?: string;
  readonly maxChecks?: number;
  readonly adminPort?: number;
  readonly probes?: Endpoint;
  readonly traces?: URL;
  readonly tracesPercent?: number;
  readonly admitd?: string[];
  readonly grpc?: Endpoint[];
  readonly agent?: Endpoint[];
  readonly relay?: Endpoint[] | false;
  readonly relayReturn?: Endpoint;
  readonly grpcCa?: string;
  readonly grpcName?: string;
  readonly grpcClientCert?: string;
  readonly grpcClientKey?: string;
  readonly parts?: boolean;
  readonly istio?: boolean;
  readonly json?: boolean;
}

/** Flags that are of no use, or worse, without another. */
const NEEDS: [keyof Flags, keyof Flags][] = [
  ['tlsCert', 'tlsKey'],
  ['tlsKey', 'tlsCert'],
  ['tlsClientCa', 'tlsCert'],
  ['probes', 'adminPort'],
  ['tracesPercent', 'traces'],
  ['grpcName', 'grpcCa'],
  ['grpcClientCert', 'grpcCa'],
  ['grpcClientCert', 'grpcClientKey'],
  ['grpcClientKey', 'grpcClientCert'],
];

const flagName = (key: string): string => `--${key.replace(/[A-Z]/g, '-$&').toLowerCase()}`;

/** For a flag that may be repeated, or given a list with commas. */
function several<T>(parse: (typed: string) => T): (typed: string, earlier?: T[]) => T[] {
  return (typed, earlier = []) => [...earlier, ...typed.split(',').map(parse)];
}

function parseHost(typed: string): string {
  const host = typed.trim().replace(/^\[(.*)\]$/, '$1');
  if (/^[\w.-]+$|^[\da-f]*:[\da-f]*:[\da-f:.]+$/i.test(host)) return host;
  throw new InvalidArgumentError('Give a host alone. For other ports, use --grpc, --agent and --relay.');
}

function parseListen(typed: string): Endpoint {
  const { host, port } = parseAddress(typed);
  if (host === 'localhost') return { host: '127.0.0.1', port };
  if (isIP(host)) return { host, port };
  throw new InvalidArgumentError('Envoy listens on an IP address, such as 0.0.0.0:8080.');
}

/** The return listener is on loopback unless the replicas are elsewhere. */
function relayAt(endpoints: Endpoint[], { relayReturn, listen }: Flags): EnvoyOptions['relay'] {
  const host = endpoints.every(({ host }) => isLoopback(host)) ? '127.0.0.1' : listen.host;
  return { endpoints, return: relayReturn ?? { host, port: 9005 } };
}

function optionsOf(flags: Flags): Omit<EnvoyOptions, 'policy'> {
  for (const [flag, needed] of NEEDS) {
    if (flags[flag] && !flags[needed]) throw new Error(`${flagName(flag)} needs ${flagName(needed)}`);
  }
  if (flags.originCa && flags.origin.protocol !== 'https:') throw new Error('--origin-ca needs an https --origin');
  const hosts = flags.admitd ?? [...new Set(flags.grpc?.map(({ host }) => host) ?? ['127.0.0.1'])];
  const at = (port: number): Endpoint[] => hosts.map((host) => ({ host, port }));
  const { tlsCert: cert, tlsKey: key, grpcCa: ca } = flags;
  return {
    wiring: flags.wiring,
    listen: flags.listen,
    tls: cert && key ? { cert, key, clientCa: flags.tlsClientCa } : undefined,
    maxChecks: flags.maxChecks,
    adminPort: flags.adminPort,
    probes: flags.probes,
    traces: flags.traces && { collector: flags.traces, percent: flags.tracesPercent ?? 1 },
    origin: { url: flags.origin, ca: flags.originCa, http2: flags.originHttp2, rewriteHost: flags.rewriteHost },
    originServesOauth: flags.originServesOauth,
    grpc: flags.grpc ?? at(9001),
    grpcTls: ca ? { ca, name: flags.grpcName, cert: flags.grpcClientCert, key: flags.grpcClientKey } : undefined,
    agent: flags.agent ?? at(9002),
    relay: flags.relay === false ? undefined : relayAt(flags.relay ?? at(9004), flags),
  };
}

export const envoyConfigCommand = new Command('envoy-config')
  .description("print Envoy's configuration for a policy")
  .addOption(setting('--policy <file>', 'the policy; without it every route is enforced'))
  .addOption(wiringOption())
  .option('--parts', 'only what to add to an Envoy of your own: filters, routes and clusters')
  .addOption(new Option('--istio', 'those parts as an EnvoyFilter, for an Istio gateway').conflicts('parts'))
  .option('--json', 'print JSON, not YAML')
  .optionsGroup('Clients:')
  .addOption(
    new Option('--listen <host:port>', "Envoy's listener")
      .argParser(parseListen)
      .default({ host: '127.0.0.1', port: 8080 }, '127.0.0.1:8080'),
  )
  .option('--tls-cert <file>', 'a certificate, to listen with TLS')
  .option('--tls-key <file>', "the certificate's key")
  .option('--tls-client-ca <file>', 'verify the certificate of any client that shows one (SPIFFE)')
  .optionsGroup('Watching Envoy:')
  .option(
    '--max-checks <number>',
    'shed requests while this many await a decision (default: 2048)',
    wholeNumber(1, 1_000_000),
  )
  .option('--admin-port <number>', "turn on Envoy's admin interface, on loopback", wholeNumber(1, 65_535))
  .option('--probes <host:port>', "a listener for that interface's /ready and /stats/prometheus alone", parseListen)
  .option('--traces <url>', "an OTLP/HTTP collector for Envoy's spans, such as http://collector:4318", parseOrigin)
  .option('--traces-percent <number>', 'how many requests in 100 start a trace (default: 1)', wholeNumber(0, 100))
  .optionsGroup('The origin:')
  .addOption(
    new Option('--origin <url>', 'where admitted requests go')
      .argParser(parseOrigin)
      .default(new URL('http://127.0.0.1:3000'), 'http://127.0.0.1:3000'),
  )
  .option('--origin-ca <file>', "verifies an https origin (default: the roots in Envoy's image)")
  .option('--origin-http2', 'speak HTTP/2 to it, as gRPC needs')
  .option('--rewrite-host', "send it its own name as Host, not the client's")
  .option('--origin-serves-oauth', 'leave the two /.well-known/oauth-* documents to it')
  .optionsGroup("admitd's replicas (lists take commas; a DNS name stands for all its addresses):")
  .option('--admitd <hosts>', 'replicas that listen on the default ports (default: 127.0.0.1)', several(parseHost))
  .option('--grpc <host:port>', 'their gRPC listeners, if elsewhere', several(parseAddress))
  .option('--agent <host:port>', 'their agent API listeners, if elsewhere', several(parseAddress))
  .option('--relay <host:port>', 'their relay listeners, if elsewhere', several(parseAddress))
  .option(
    '--relay-return <host:port>',
    "Envoy's listener for the relays' --relay-return (default: port 9005)",
    parseListen,
  )
  .option('--no-relay', 'do not finish keyed writes whose clients have gone')
  .option('--grpc-ca <file>', "use TLS for gRPC, and verify admitd's certificate with this CA")
  .option('--grpc-name <name>', 'the DNS name, address or SPIFFE ID in that certificate (default: the first host)')
  .option('--grpc-client-cert <file>', "Envoy's own certificate, for mutual TLS")
  .option('--grpc-client-key <file>', "that certificate's key")
  .action(async (flags: Flags) => {
    const options = optionsOf(flags);
    const { loadPolicy, parsePolicy } = await import('../policy/load.ts');
    const { envoyBootstrap, envoyFilter, envoyParts } = await import('../envoy/config/bootstrap.ts');
    const { stringify } = await import('yaml');
    const policy = flags.policy
      ? loadPolicy(flags.policy, flags)
      : parsePolicy(`site: ${flags.tlsCert ? 'https' : 'http'}://localhost:${flags.listen.port}`, 'policy', flags);
    const generate = flags.istio ? envoyFilter : flags.parts ? envoyParts : envoyBootstrap;
    const config = generate({ ...options, policy });
    // Envoy reads YAML 1.1, in which more words than in 1.2 need quotes to stay text.
    const yaml = (): string => stringify(config, { version: '1.1', lineWidth: 0 });
    process.stdout.write(flags.json ? `${JSON.stringify(config, undefined, 2)}\n` : yaml());
  });
