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

/** The share of busy samples that have a file under `folder` on their stack. */
export function shareUnder({ nodes }: V8.Profile, folder: string): number {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const hits = (node: V8.ProfileNode, counting: boolean): number => {
    if (node.callFrame.functionName === '(idle)') return 0;
    const inside = counting || node.callFrame.url.includes(folder);
    const own = inside ? (node.hitCount ?? 0) : 0;
    return (node.children ?? []).reduce((total, id) => total + hits(byId.get(id)!, inside), own);
  };
  return hits(nodes[0]!, false) / hits(nodes[0]!, true);
}

export async function profileOf(inspector: Inspector, work: () => Promise<unknown>): Promise<V8.Profile> {
  await inspector.send('Profiler.enable');
  await inspector.send('Profiler.setSamplingInterval', { interval: INTERVAL_US });
  await inspector.send('Profiler.start');
  await work();
  return (await inspector.send('Profiler.stop')).profile;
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
    const profile = await profileOf(this.#inspector, work);
    const stem = join(this.#folder, row.toLowerCase().replace(/\W+/g, '-').replace(/-$/, ''));
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(`${stem}.cpuprofile`, JSON.stringify(profile));
    writeFileSync(`${stem}.txt`, hottest(profile));
  }
}
