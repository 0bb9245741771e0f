import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { answersOk, Child, type ChildOptions } from './child.ts';
import { scratchFolder } from './leftovers.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { findProgram } from './programs.ts';

export interface EnvoyRunOptions extends Pick<ChildOptions, 'onDeath' | 'onLine'> {
  /** Worker threads. */
  readonly concurrency?: number;
  readonly logLevel?: string;
}

export type LocalEnvoy = Child & {
  /** The URL of Envoy's admin interface. */
  readonly admin: string;
};

/** Runs Envoy on a bootstrap, whose `admin` section is replaced. */
export async function startEnvoy(bootstrap: object, options: EnvoyRunOptions = {}): Promise<LocalEnvoy> {
  const { concurrency = 1, logLevel = 'warn', onDeath, onLine } = options;
  const port = await freePort();
  const admin = `http://${LOOPBACK}:${port}`;
  const file = join(scratchFolder(), 'envoy.json');
  const address = { socket_address: { address: LOOPBACK, port_value: port } };
  await writeFile(file, JSON.stringify({ ...bootstrap, admin: { address } }));
  const child = new Child({
    name: 'Envoy',
    command: await findProgram('envoy'),
    args: ['-c', file, '--disable-hot-restart', '--concurrency', String(concurrency), '--log-level', logLevel],
    isReady: () => answersOk(`${admin}/ready`),
    onDeath,
    onLine,
  });
  return Object.assign(await child.start(), { admin });
}
