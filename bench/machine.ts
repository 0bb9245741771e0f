import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, loadavg, totalmem } from 'node:os';
import { findProgram, type ProgramName } from '../src/dev/programs.ts';
import { H2LOAD_VERSION } from './clients/h2load.ts';

async function versionOf(name: ProgramName): Promise<string | undefined> {
  const printed = execFileSync(await findProgram(name), ['--version'], { encoding: 'utf8' });
  return /\d+\.\d+\.\d+/.exec(printed)?.[0];
}

/** What the figures were measured on. The load average shows whether the machine had other work. */
export async function describeMachine(): Promise<Record<string, string>> {
  return {
    processor: `${availableParallelism()} cores of ${cpus()[0]?.model}`,
    memory: `${Math.round(totalmem() / 2 ** 30)} GiB`,
    node: `Node ${process.versions.node}`,
    envoy: `Envoy ${await versionOf('envoy')}`,
    redis: `Redis ${await versionOf('redis')}`,
    generator: H2LOAD_VERSION ? `h2load ${H2LOAD_VERSION}` : 'no h2load on PATH, so Checks cost more than with it',
    load: `load average ${loadavg()[0]?.toFixed(2)} at the start`,
  };
}
