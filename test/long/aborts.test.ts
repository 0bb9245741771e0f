import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { findProgram } from '../../src/dev/programs.ts';
import { inParallel, startSite, tally, until } from '../support/index.ts';

const policy = {
  offers: {
    wide: { scope: [{ prefix: '/' }], budget: { in_flight: 10_000, requests: 100_000 } },
    one: { scope: [{ prefix: '/' }], budget: { in_flight: 1, requests: 10_000 } },
  },
};

test.for([
  ['the Node that runs the tests', async () => process.execPath],
  ['Node 24', () => findProgram('node24')],
] as const)(
  '10,000 aborts among 50,000 requests harm no other and leave no slot, on %s',
  async ([, node], { onTestFinished }) => {
    const site = await startSite({ policy, node: await node() });
    onTestFinished(() => site.stop());
    const [{ id, token }, bystander] = [await site.admit('wide'), await site.admit('wide')];
    const unrelated = await site.open('/unrelated?hold', { token: bystander.token });

    // Aborts land at every stage: during the Check, before the response's head, and in the middle of its body.
    async function abort(index: number) {
      const controller = new AbortController();
      const sent = site
        .send(index % 2 ? '/aborted?hold' : '/aborted?wait', { token, signal: controller.signal })
        .catch(() => 'aborted');
      await sleep(index % 37);
      controller.abort();
      expect(await sent).toBe('aborted');
    }
    const replies = await inParallel(50_000, 64, (index) =>
      index % 5 === 0 ? abort(index) : site.send('/kept', { token }),
    );

    expect(tally(replies.filter((reply) => reply !== undefined))).toEqual({ 200: 40_000 });
    expect(site.origin.seen('/kept')).toHaveLength(40_000);
    await until(async () => (await site.operator(`/v1/contracts/${id}`)).json.remaining.in_flight === 10_000);
    await until(async () => site.origin.open === 1 && (await site.metric('admitd_open_slots')) === 1);
    site.origin.finishAll();
    expect(await unrelated.ended).toBe('complete');
  },
);

test('a serial client at in_flight 1 gets no 429 in 10,000 requests', async ({ onTestFinished }) => {
  const site = await startSite({ policy });
  onTestFinished(() => site.stop());
  const { token } = await site.admit('one');

  expect(tally(await inParallel(10_000, 1, () => site.send('/a', { token })))).toEqual({ 200: 10_000 });
  expect(site.origin.peak).toBe(1);
});
