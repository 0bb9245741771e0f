import { randomUUID } from 'node:crypto';
import { HEADERS } from '../../src/protocol/names.ts';
import { admit } from '../clients/agent.ts';
import { bearer } from '../clients/http.ts';
import type { Scenario } from '../context.ts';
import { compare, type Subject, TOTAL_US, warmUp } from '../measure/compare.ts';
import { medianOf } from '../measure/figures.ts';
import { atMost } from '../report.ts';
import { startSite } from '../rigs/site.ts';
import { brief } from '../settings.ts';

const SIZES = [
  { size: '1 KiB', bytes: 2 ** 10, concurrency: 32 },
  { size: '64 KiB', bytes: 2 ** 16, concurrency: 16 },
  { size: '1 MiB', bytes: 2 ** 20, concurrency: 4 },
];

/** JSON of many small objects with their members out of order, which is the most work for the fingerprint. */
function orderOf(bytes: number): Buffer {
  const line = (n: number) => ({ sku: `item-${String(n).padStart(6, '0')}`, quantity: (n % 9) + 1, gift: false });
  const lines = Array.from({ length: Math.floor(bytes / (JSON.stringify(line(0)).length + 1)) - 1 }, (_, n) => line(n));
  const note = 'x'.repeat(bytes - JSON.stringify({ note: '', lines }).length);
  return Buffer.from(JSON.stringify({ note, lines }));
}

export const idempotency: Scenario = {
  name: 'idempotency',
  summary: 'a first keyed write and its replay through Envoy, beside the same write with no key',
  async run(context) {
    const subjects: Record<string, Subject> = {};
    for (const { size, bytes, concurrency } of SIZES) {
      // A site for each size, so that its memory is that size's own.
      const site = await startSite(context);
      const plain = { ...bearer((await admit(site, {}, 'mutate')).token), 'content-type': 'application/json' };
      const body = orderOf(bytes);
      const write = async (key: string | undefined, replayed: boolean): Promise<void> => {
        const headers = key ? { ...plain, [HEADERS.idempotencyKey]: key } : plain;
        const answer = await site.edge.send({ method: 'POST', path: '/orders', headers, body });
        if (!answer.body.equals(body)) throw new Error("the answer is not the origin's echo");
        if (HEADERS.replayed in answer.headers !== replayed) throw new Error(`${replayed ? 'no' : 'a'} replay`);
      };
      const key = randomUUID();
      await write(key, false);

      const first = { ...site.throughEnvoy(() => write(randomUUID(), false)), concurrency };
      await warmUp(first, brief(context.settings));
      subjects[`${size}, no key`] = { ...site.throughEnvoy(() => write(undefined, false)), concurrency };
      subjects[`${size}, first write`] = first;
      subjects[`${size}, replay`] = { ...site.throughEnvoy(() => write(key, true), 0), concurrency };
    }

    const rows = await compare(subjects, brief(context.settings));
    const cost = (row: string): number => medianOf(rows, row, TOTAL_US);
    const growth = (kind: string): number => cost(`1 MiB, ${kind}`) / cost(`64 KiB, ${kind}`);
    return {
      tables: [{ title: 'Keyed writes through Envoy', rows }],
      targets: [
        atMost(2, 'CPU of a 1 KiB replay ÷ the write with no key', cost('1 KiB, replay') / cost('1 KiB, no key')),
        ...['first write', 'replay'].map((kind) => atMost(16, `CPU of a ${kind}, 1 MiB ÷ 64 KiB`, growth(kind))),
      ],
    };
  },
};
