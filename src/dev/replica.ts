import type { Endpoint } from '../envoy/config/options.ts';
import { answersOk, Child, type ChildOptions } from './child.ts';
import { builtFile } from './leftovers.ts';
import { freePort, LOOPBACK } from './ports.ts';

const LISTENERS = ['grpc', 'agent', 'operator', 'relay', 'metrics'] as const;
type Listener = (typeof LISTENERS)[number];

export interface ReplicaOptions extends Pick<ChildOptions, 'env' | 'onLine' | 'onDeath'> {
  readonly name: string;
  /** The flags of `admitd serve`, other than its listeners. */
  readonly flags: readonly string[];
  readonly node?: string;
  readonly nodeArgs?: readonly string[];
}

/** An `admitd serve` process, with the URL of each listener. */
export type Replica = Child & Readonly<Record<Listener, string>>;

/** Gives the replica its ports. It is not yet started. */
export async function createReplica(options: ReplicaOptions): Promise<Replica> {
  const urls = {} as Record<Listener, string>;
  for (const listener of LISTENERS) urls[listener] = `http://${LOOPBACK}:${await freePort()}`;
  const listeners = LISTENERS.flatMap((listener) => [`--${listener}`, new URL(urls[listener]).host]);
  const child = new Child({
    ...options,
    command: options.node ?? process.execPath,
    args: [...(options.nodeArgs ?? []), builtFile('cli/main.js'), 'serve', ...listeners, ...options.flags],
    isReady: () => answersOk(`${urls.metrics}/readyz`),
  });
  return Object.assign(child, urls);
}

export function endpointsOf(replicas: readonly Replica[], listener: Listener): Endpoint[] {
  return replicas.map((replica) => ({ host: LOOPBACK, port: Number(new URL(replica[listener]).port) }));
}
