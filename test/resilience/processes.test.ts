// Envoy and replicas that die, restart or choke. Each test has a site of its own, since most of its time is waiting.
import { execFileSync } from 'node:child_process';
import { constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { expect, type TestContext, test } from 'vitest';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { rollEnvoy } from '../support/envoy-roll.ts';
import { inParallel, type SiteOptions, startSite, tally, until } from '../support/index.ts';
import { addLaterFilter } from '../support/sabotage.ts';
import { keepAsking, remaining } from './traffic.ts';

const POLICY = `
offers:
  few: { scope: [{ prefix: / }], budget: { in_flight: 8, requests: 100000 } }
  many: { scope: [{ prefix: / }], budget: { in_flight: 1100, requests: 100000 } }
`;

async function start({ onTestFinished }: TestContext, options: Partial<SiteOptions>) {
  const site = await startSite({ policy: POLICY, ...options });
  onTestFinished(() => site.stop());
  return site;
}

test.concurrent('no slot outlasts an abandoned stream, a later filter, a killed Envoy or a killed replica', async (context) => {
  const site = await start(context, { editEnvoy: addLaterFilter });
  const [held, other] = await Promise.all([site.admit('few'), site.admit('few')]);
  const { token } = held;
  const traffic = keepAsking(site, '/other', other.token);
  const fill = () => inParallel(8, 8, () => site.open('/a?hold', { token }));
  const allFree = () => until(async () => (await remaining(site, held)).in_flight === 8);

  for (const stream of await fill()) stream.abort();
  await allFree();
  const rejected = await inParallel(24, 4, () => site.send('/a', { token, headers: { 'x-reject': '1' } }));
  expect(tally(rejected)).toEqual({ 418: 24 });
  await allFree();
  expect(Object.keys(traffic.counts)).toEqual(['200']);

  await fill();
  await site.envoy.kill();
  await site.envoy.start();
  await site.settle();
  await allFree();

  const streams = await fill();
  expect(streams.map(({ status }) => status)).toEqual(Array(8).fill(200));
  await site.replicas[0].kill();
  await Promise.any(streams.map(({ ended }) => ended));
  site.origin.finishAll();
  await allFree();
  await traffic.stop();
  await until(async () => (await site.metric('admitd_lapsed_slots_total')) > 0);
});

test.concurrent('a rolling restart of Envoy fails no short request, and lets none through unchecked', async (context) => {
  let bootstrap: any;
  const site = await start(context, { replicas: 1, editEnvoy: (config) => (bootstrap = config) });
  const held = await site.admit('few');
  const traffic = keepAsking(site, '/a?delay=20', held.token, 4);
  const next = await rollEnvoy(site.envoy, bootstrap);
  context.onTestFinished(async () => void (await next.kill()));
  const before = traffic.counts[200];
  await until(() => traffic.counts[200] > before + 20);

  expect(await traffic.stop()).toEqual({ 200: site.origin.requests.length });
  expect((await remaining(site, held)).requests).toBe(100_000 - site.origin.requests.length);
});

test.concurrent('more than 1,024 streams stay open while the events cannot be written', async (context) => {
  const pipe = join(scratchFolder(), 'events');
  execFileSync('mkfifo', [pipe]);
  const fd = openSync(pipe, constants.O_RDONLY | constants.O_NONBLOCK);
  const site = await start(context, { replicas: 1, serveFlags: ['--events', pipe] });
  const { token } = await site.admit('many');
  const streams = await inParallel(1050, 32, () => site.open('/a?hold', { token }));

  const dropped = () => site.metric('admitd_events_dropped_total');
  const longPath = `/${'a'.repeat(8000)}`;
  while ((await dropped()) === 0) {
    expect(tally(await inParallel(500, 16, () => site.send(longPath, { token })))).toEqual({ 200: 500 });
  }
  expect(streams.filter(({ status, isOpen }) => status === 200 && isOpen)).toHaveLength(1050);

  let lines = 0;
  const reader = new Socket({ fd, writable: false }).on('data', (chunk) => {
    lines += chunk.toString('latin1').split('\n').length - 1;
  });
  const events = (await site.metric('admitd_decisions_total')) + (await site.metric('admitd_changes_total'));
  await until(async () => lines + (await dropped()) === events);
  reader.destroy();
});
