import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { MAIN } from './command.ts';
import { until } from './until.ts';

/** Runs `admitd dev` as a user would, for the length of a test, and waits until it says that it is ready. */
export async function startDev(flags: string[], { main = MAIN, cwd = undefined as string | undefined, env = {} } = {}) {
  const child = spawn(process.execPath, [main, 'dev', ...flags], { cwd, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].on('data', (text) => {
      output[stream] += text;
    });
  }
  const exited = once(child, 'close').then(([code]) => code);
  const isJson = flags.includes('--json');
  await until(() => output.stdout.includes(isJson ? '\n' : '  Events') || child.exitCode !== null, 180_000);
  if (child.exitCode !== null) throw new Error(`admitd dev ended with ${await exited}: ${output.stderr}`);
  return { child, output, exited, ...(isJson && JSON.parse(output.stdout.split('\n')[0])) };
}
