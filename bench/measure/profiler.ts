import { mkdirSync, writeFileSync } from 'node:fs';
import type { Profiler as V8 } from 'node:inspector';
import { join } from 'node:path';
import type { Inspector } from '../clients/inspector.ts';

const INTERVAL_US = 200;
const LISTED = 40;

/** The functions in which most samples fell, as lines of text. */
function hottest({ nodes }: V8.Profile): string {
  const hits = new Map<string, number>();
  for (const { callFrame, hitCount = 0 } of nodes) {
    if (callFrame.functionName === '(idle)') continue;
    const file = callFrame.url.replace(/^.*\/(node_modules|dist)\//, '');
    const place = `${callFrame.functionName || '(anonymous)'} ${file && `${file}:${callFrame.lineNumber + 1}`}`;
    hits.set(place, (hits.get(place) ?? 0) + hitCount);
  }
  const total = [...hits.values()].reduce((a, b) => a + b, 0);
  return [...hits]
    .sort((a, b) => b[1] - a[1])
    .slice(0, LISTED)
    .map(([place, count]) => `${((100 * count) / total).toFixed(1).padStart(5)}%  ${place}\n`)
    .join('');
}

/** Saves a profile of one row's load alone, without start-up, seeding or warm-up. */
export class Profiler {
  readonly #inspector: Inspector;
  readonly #folder: string;

  constructor(inspector: Inspector, folder: string) {
    this.#inspector = inspector;
    this.#folder = folder;
  }

  async record(row: string, work: () => Promise<unknown>): Promise<void> {
    await this.#inspector.send('Profiler.enable');
    await this.#inspector.send('Profiler.setSamplingInterval', { interval: INTERVAL_US });
    await this.#inspector.send('Profiler.start');
    await work();
    const { profile } = await this.#inspector.send('Profiler.stop');
    const stem = join(this.#folder, row.toLowerCase().replace(/\W+/g, '-').replace(/-$/, ''));
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(`${stem}.cpuprofile`, JSON.stringify(profile));
    writeFileSync(`${stem}.txt`, hottest(profile));
  }
}
