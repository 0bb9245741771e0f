import { Child, type ChildOptions } from './child.ts';
import { scratchFolder } from './leftovers.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { findProgram } from './programs.ts';

export interface RedisOptions extends Pick<ChildOptions, 'onDeath'> {
  /** Further settings, such as `['--appendonly', 'yes']`. Without any, a restart loses the data. */
  readonly args?: readonly string[];
  /** Another server that takes Redis's flags. */
  readonly command?: string;
}

export type LocalRedis = Child & { readonly url: string; readonly port: number };

export async function startRedis({ args = [], command, onDeath }: RedisOptions = {}): Promise<LocalRedis> {
  const port = await freePort();
  const child = new Child({
    name: 'Redis',
    command: command ?? (await findProgram('redis')),
    args: ['--bind', LOOPBACK, '--port', String(port), '--save', '', '--dir', scratchFolder(), ...args],
    // Redis exits if the locale that the environment names is not installed.
    env: { LC_ALL: 'C' },
    isReady: ({ output }) => output.includes('Ready to accept connections'),
    onDeath,
  });
  return Object.assign(await child.start(), { url: `redis://${LOOPBACK}:${port}`, port });
}
