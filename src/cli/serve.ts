import { Command, Option } from 'commander';
import type { Wiring } from '../protocol/request.ts';
import { type Address, listener, parseOrigin, setting, wiringOption } from './flags.ts';
import { type OperatorFlags, operatorOptions } from './operator-options.ts';
import { type RedisFlags, redisOptions } from './redis-options.ts';

export interface ServeFlags extends OperatorFlags, RedisFlags {
  readonly policy: string;
  readonly signingKeys?: string;
  readonly wiring: Wiring;
  readonly local?: boolean;
  readonly grpc: Address;
  readonly agent: Address;
  readonly operator: Address;
  readonly relay: Address;
  readonly relayReturn: URL;
  readonly metrics: Address;
  readonly grpcCert?: string;
  readonly grpcKey?: string;
  readonly grpcCa?: string;
  readonly events?: string;
  readonly logLevel: string;
  readonly drainDelay: string;
  readonly drainTimeout: string;
  readonly json?: boolean;
}

const options = [
  setting('--policy <file>', 'the policy file, which is reloaded when it changes').makeOptionMandatory(),
  setting('--signing-keys <file>', 'the file from "admitd keys generate", the same on every replica'),
  wiringOption(),
  new Option('--local', 'for "admitd dev" alone: a loopback Host stands for the site').hideHelp(),
  listener('grpc', 'ext_authz, ext_proc and gRPC health, for Envoy alone', 9001),
  listener('agent', 'the agent API, for Envoy alone', 9002),
  listener('operator', 'the operator API and the console', 9003),
  listener('relay', 'the relay that finishes keyed writes, for Envoy alone', 9004),
  setting('--relay-return <url>', 'where the relay sends keyed writes back to Envoy')
    .argParser(parseOrigin)
    .default(new URL('http://127.0.0.1:9005'), 'http://127.0.0.1:9005'),
  listener('metrics', '/metrics, /healthz and /readyz', 9090),
  setting('--grpc-cert <file>', 'a certificate, to serve gRPC over TLS'),
  setting('--grpc-key <file>', "the certificate's key"),
  setting('--grpc-ca <file>', 'a CA, to demand a client certificate of Envoy'),
  setting('--events <file>', 'append events here, not to standard output'),
  setting('--log-level <level>', 'for the log on standard error')
    .choices(['debug', 'info', 'warn', 'error'])
    .default('info'),
  setting('--drain-delay <duration>', 'after SIGTERM, how long to go on taking calls while Envoy learns of it').default(
    '3s',
  ),
  setting('--drain-timeout <duration>', 'after that, how long to wait for open requests').default('25s'),
];

export const serveCommand = new Command('serve')
  .description('run one replica')
  .option('--json', 'accepted for uniformity: events and logs are always JSON')
  .action(async (flags: ServeFlags) => {
    const { runReplica } = await import('./replica.ts');
    await runReplica(flags);
  });
for (const option of [...options, ...redisOptions, ...operatorOptions]) serveCommand.addOption(option);
