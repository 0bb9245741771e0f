import { execFile } from 'node:child_process';
import { builtFile } from '../../src/dev/leftovers.ts';

export const MAIN = builtFile('cli/main.js');

/** Runs a program to its end, whatever its exit code. */
export function runProgram(file: string, args: string[], options: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) {
  return new Promise<{ code: number | string; stdout: string; stderr: string }>((resolve) => {
    execFile(file, args, options, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? String(error.signal)) : 0, stdout, stderr }),
    );
  });
}

export const runAdmitd = (...args: string[]) => runProgram(process.execPath, [MAIN, ...args]);
