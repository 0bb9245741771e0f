// Keeps the reaper told of the processes and folders that must not outlive this process.
import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';

/** A module of the built package, also when this one is loaded from src/ by a test or a benchmark. */
export function builtFile(path: string): string {
  return fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));
}

const pids = new Set<number>();
const folders: string[] = [];
let reaper: Writable | undefined;

function report(): void {
  if (!reaper) {
    const child = spawn(process.execPath, [builtFile('dev/reaper.js')], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    child.unref();
    // The stack works without its reaper.
    reaper = child.stdin.on('error', () => {});
  }
  reaper.write(`${JSON.stringify({ pids: [...pids], folders })}\n`);
}

/** Has the process group killed when this process ends. Returns the call that withdraws that. */
export function killAtExit(pid: number): () => void {
  pids.add(pid);
  report();
  return () => {
    pids.delete(pid);
    report();
  };
}

/** A new private folder, which is removed when this process ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'admitd-'));
  folders.push(folder);
  report();
  return folder;
}
