// Where cores share caches, a busy load generator makes the server look dearer, and the cheapest server most of all.
// h2load takes almost no CPU, so it sends the rows that repeat one Check.
import { execFile, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import type { Flood } from '../measure/load.ts';
import { CONNECTIONS } from './grpc.ts';

/** Absent if h2load is not on PATH. */
export const H2LOAD_VERSION = /\d+\.\d+\.\d+/.exec(String(spawnSync('h2load', ['--version']).stdout))?.[0];

const FIRST_GUESS_PER_MS = 2;

/** Sends one gRPC message over and over. It does not read the replies, so the caller must count them another way. */
export function h2load(url: string, framed: Buffer): Flood {
  const file = join(scratchFolder(), 'message');
  writeFileSync(file, framed);
  const headers = ['--header=content-type: application/grpc', '--header=te: trailers'];
  let perMs = FIRST_GUESS_PER_MS;

  // With --duration h2load abandons its last calls, so it is given the count that should fill the time.
  return async (concurrency, durationMs) => {
    const count = Math.max(concurrency, Math.round(perMs * durationMs));
    const shape = [`--clients=${CONNECTIONS}`, `--max-concurrent-streams=${Math.ceil(concurrency / CONNECTIONS)}`];
    const args = [`--requests=${count}`, ...shape, `--data=${file}`, ...headers, url];
    const start = performance.now();
    const { stdout } = await promisify(execFile)('h2load', args, { timeout: 60_000 });
    perMs = count / (performance.now() - start);
    if (!stdout.includes(` ${count} succeeded`)) throw new Error(`h2load: ${/^requests:.*/m.exec(stdout)}`);
    return count;
  };
}
