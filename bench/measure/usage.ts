// What Linux has counted for a process.
import { readdirSync, readFileSync } from 'node:fs';

/** Process ids by the name under which their use is reported. */
export type Processes = Readonly<Record<string, number>>;

/** User and system time of all threads. schedstat counts nanoseconds; stat's 10 ms ticks are too coarse for Redis. */
function cpuUs(pid: number): number {
  let ns = 0;
  for (const thread of readdirSync(`/proc/${pid}/task`)) {
    ns += Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'latin1'), 10);
  }
  return ns / 1000;
}

/** Starts counting. The result gives the microseconds of CPU that each process has used since. */
export function meterCpu(processes: Processes): () => Record<string, number> {
  const starts = Object.entries(processes).map(([name, pid]) => ({ name, pid, us: cpuUs(pid) }));
  return () => Object.fromEntries(starts.map(({ name, pid, us }) => [name, cpuUs(pid) - us]));
}

export function residentKiB(pid: number): number {
  return Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))![1]);
}
