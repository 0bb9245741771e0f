import fc from 'fast-check';
import { expect } from 'vitest';
import { inParallel, type Site, until } from '../support/index.ts';
import { keyedWrite, spent } from './writes.ts';

const IN_FLIGHT = 8;

/** Clients hang up at seeded moments, up to three times a write, and retry until they are answered. */
export async function expectExactlyOnceDespiteAborts(site: Site, count: number) {
  let { id, jwt, token } = await site.admit('shop', { terms: { budget: { in_flight: IN_FLIGHT } } });
  const plan = fc.record({
    delayMs: fc.nat(20),
    bytes: fc.constantFrom(1, 100, 100, 200_000),
    patienceMs: fc.array(fc.nat(60), { maxLength: 3 }),
  });
  const plans = fc.sample(plan, { seed: 7, numRuns: count, unbiased: true });
  await until(() => site.origin.open === 0);
  site.origin.reset();

  let aborts = 0;
  const serials = await inParallel(count, IN_FLIGHT + 2, async (index) => {
    // A token lasts five minutes, which a busy machine can outlast.
    if (index % 1000 === 999) token = await site.token(jwt, id, 'read mutate');
    const { delayMs, bytes, patienceMs } = plans[index];
    const write = keyedWrite(site, token, '/aborted', `?delay=${delayMs}`, { body: Buffer.alloc(bytes, 'x') });
    for (const ms of patienceMs) await write.send({ signal: AbortSignal.timeout(ms) }).catch(() => aborts++);
    const { json } = await until(async () => {
      const reply = await write.send();
      return !reply.json?.retryable && reply;
    });
    expect(json.reason).toBeUndefined();
    expect([json.headers['idempotency-key'], json.body.length]).toEqual([write.key, bytes]);
    site.origin.requests.findLast(({ serial }) => serial === json.serial)!.body = Buffer.alloc(0);
    return json.serial;
  });

  // An abandoned copy may still be waiting for a slot, which it takes for as long as its replay lasts.
  await until(async () => (await site.metric('admitd_relay_open')) + (await site.metric('admitd_open_slots')) === 0);
  const runs = site.origin.seen('/aborted');
  expect(new Set(runs.map(({ path }) => path)).size).toBe(count);
  expect(runs.map(({ serial }) => serial)).toEqual(serials.toSorted((left, right) => left - right));
  expect(site.origin.peak).toBeLessThanOrEqual(IN_FLIGHT);
  expect(aborts).toBeGreaterThan(count / 10);
  await until(async () => (await spent(site, id)).open === 0);
  expect(await spent(site, id)).toMatchObject({ requests: count, mutations: count });
  return { aborts, peak: site.origin.peak };
}
