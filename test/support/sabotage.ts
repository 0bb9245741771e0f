// Ways to make a site's surroundings misbehave.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../../src/dev/leftovers.ts';

/** Node's flags for a process whose wall clock is wrong. */
export function clockOffBy(ms: number) {
  const file = join(scratchFolder(), 'clock.cjs');
  const now = `const { now } = Date; Date.now = () => now() + ${ms};`;
  const made =
    'Date = new Proxy(Date, { construct: (Real, args) => new Real(...(args.length ? args : [Date.now()])) });';
  writeFileSync(file, now + made);
  return `--require "${file}"`;
}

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
