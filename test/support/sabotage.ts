// Ways to make a site's surroundings misbehave.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../../src/dev/leftovers.ts';

/** A value for NODE_OPTIONS that runs the source before the program. */
function preloading(source: string) {
  const file = join(scratchFolder(), 'preload.cjs');
  writeFileSync(file, source);
  return `--require "${file}"`;
}

export const clockOffBy = (ms: number) =>
  preloading(`
    const { now } = Date;
    Date.now = () => now() + ${ms};
    Date = new Proxy(Date, { construct: (Real, args) => new Real(...(args.length ? args : [Date.now()])) });
  `);

/** Like a container's CPU limit: after SIGUSR2, the process sleeps in proportion to the time that it has used. */
export const cpuLimit = (cores: number) =>
  preloading(`
    let paid;
    process.once('SIGUSR2', () => setInterval(() => {
      const { user, system } = process.cpuUsage();
      const owedMs = ((user + system - (paid ?? user + system)) / 1000) * ${1 / cores - 1};
      paid = user + system;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.min(owedMs, 500));
    }, 5).unref());
  `);

/** A filter after admitd's, which rejects the admitted requests that have the header `x-reject`. */
export function addLaterFilter(bootstrap: any) {
  const filters = bootstrap.static_resources.listeners[0].filter_chains[0].filters[0].typed_config.http_filters;
  filters.splice(-1, 0, {
    name: 'envoy.filters.http.fault',
    typed_config: {
      '@type': 'type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault',
      abort: { http_status: 418, percentage: { numerator: 100 } },
      headers: [{ name: 'x-reject', present_match: true }],
    },
  });
}
