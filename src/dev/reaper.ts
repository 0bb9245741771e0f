// Runs as a process of its own, to clean up after a parent that had no chance to (SIGKILL, a crash). Each line of
// input lists what the parent has at that moment, and the input ends when the parent does.
import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';

let left: { pids: number[]; folders: string[] } = { pids: [], folders: [] };
for await (const line of createInterface(process.stdin)) left = JSON.parse(line);

for (const pid of left.pids) {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // It has ended by itself.
  }
}
for (const folder of left.folders) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
