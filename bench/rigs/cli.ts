import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { builtFile } from '../../src/dev/leftovers.ts';

/** Gives what Node printed, and rejects unless it exits with 0. */
export async function runNode(args: readonly string[], env?: NodeJS.ProcessEnv): Promise<string> {
  const options = { env: { ...process.env, ...env }, timeout: 60_000, maxBuffer: 2 ** 26 };
  return (await promisify(execFile)(process.execPath, args, options)).stdout;
}

export function runAdmitd(args: readonly string[], env?: NodeJS.ProcessEnv): Promise<string> {
  return runNode([builtFile('cli/main.js'), ...args], env);
}
