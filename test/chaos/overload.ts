// One replica under more load than it can decide, and then under one tenant's refused requests.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Site, type SiteOptions, startSite, until } from '../support/index.ts';
import { cpuLimit } from '../support/sabotage.ts';
import { openFlood, percentile } from './flood.ts';

type Say = (line: string) => void;

const POLICY = `
offers:
  bulk: { scope: [{ prefix: / }], budget: { in_flight: 10000, requests: 1000000000 } }
  spent: { scope: [{ prefix: / }], budget: { requests: 1 } }
`;
const OVERLOAD_S = 14;

async function onSite(options: Partial<SiteOptions>, run: (site: Site) => Promise<(string | false)[]>) {
  const site = await startSite({ policy: POLICY, replicas: 1, serveFlags: ['--events', '/dev/null'], ...options });
  site.origin.handle('/flood', (_seen, response) => {
    site.origin.reset();
    response.end();
  });
  return (await run(site).finally(() => site.stop())).filter((failure) => failure !== false);
}

/** Admitted requests a second, and their latency. */
async function measure(flood: Awaited<ReturnType<typeof openFlood>>, seconds: number) {
  flood.take();
  const startedAt = performance.now();
  await sleep(seconds * 1000);
  const answers = flood.take();
  const perSecond = ({ length }: unknown[]) => Math.round((length * 1000) / (performance.now() - startedAt));
  const [passed, shed] = [200, 503].map((wanted) =>
    answers.filter(({ status }) => status === wanted).map(({ tookMs }) => tookMs),
  );
  return {
    offered: perSecond(answers),
    admitted: perSecond(passed),
    passed,
    shed,
    others: answers.length - passed.length - shed.length,
  };
}

/** Envoy, the origin and the load share the machine, so only a slowed replica can be offered ten times what it decides. */
const slowed = () => ({ env: { NODE_OPTIONS: cpuLimit(0.1) }, envoyOptions: { maxChecks: 256 } });

export const runOverload = (say: Say, isSlowed: boolean) =>
  onSite(isSlowed ? slowed() : {}, async (site) => {
    const [bulk, bystander, victim] = await Promise.all(
      [1, 2, 3].map((org) => site.admit('bulk', { claims: { org: `o${org}` } })),
    );
    const streams = await Promise.all([bystander, victim].map(({ token }) => site.open('/a?hold', { token })));
    const flood = await openFlood(site.edge, bulk.token, isSlowed ? 2000 : 6000);
    const residentMiB = async () => Math.round((await site.metric('process_resident_memory_bytes')) / 2 ** 20);

    flood.eagerly(250);
    await measure(flood, 3);
    // Only now, so that its code has been compiled.
    if (isSlowed) site.replicas[0].signal('SIGUSR2');
    await measure(flood, 1);
    const { admitted: capacity } = await measure(flood, 3);
    const factor = isSlowed ? 10 : 1.5;
    flood.atRate(factor * capacity);
    await measure(flood, OVERLOAD_S / 2);
    const midway = await residentMiB();
    const load = await measure(flood, OVERLOAD_S / 2);
    const atEnd = await residentMiB();
    const askedAt = performance.now();
    await site.revoke(victim.id);
    const ending = await Promise.race([streams[1].ended, sleep(5000, 'still open')]);
    const revocationMs = Math.round(performance.now() - askedAt);
    flood.pause();
    await until(() => flood.waiting === 0);
    flood.close();

    const latency = (values: number[]) =>
      `${percentile(values, 0.5)} ms at the median, ${percentile(values, 0.99)} ms at p99`;
    say(
      `  capacity ${capacity}/s; offered ${load.offered}/s (${(load.offered / capacity).toFixed(1)} times); admitted ${load.admitted}/s`,
    );
    say(`  503 in ${latency(load.shed)}; 200 in ${latency(load.passed)}`);
    say(`  resident memory ${midway} MiB midway and ${atEnd} MiB at the end; revoked and cut in ${revocationMs} ms`);
    return [
      load.shed.length === 0 && 'nothing was shed: this machine cannot make an overload',
      load.offered < 0.9 * factor * capacity && `this machine cannot offer ${factor} times the capacity`,
      load.others > 0 && `${load.others} answers were neither 200 nor 503`,
      percentile(load.shed, 0.5) > percentile(load.passed, 0.5) / 2 &&
        'a 503 is not much quicker than waiting in the queue',
      load.admitted < capacity / 5 && 'hardly anything was admitted',
      atEnd > midway * 1.2 && 'memory kept growing',
      ending !== 'cut' && `the revoked stream was ${ending}`,
      !streams[0].isOpen && "a bystander's stream was cut",
      (await site.send('/a', { token: bystander.token })).status !== 200 && 'service did not resume',
    ];
  });

export const runFlood = (say: Say) =>
  onSite({}, async (site) => {
    const loud = await site.admit('spent', { claims: { org: 'loud' } });
    const calm = await site.admit('bulk', { claims: { org: 'calm' } });
    const [flood, neighbour] = await Promise.all([
      openFlood(site.edge, loud.token, 500),
      openFlood(site.edge, calm.token, 8),
    ]);
    neighbour.eagerly();
    await measure(neighbour, 2);
    const alone = await measure(neighbour, 3);
    flood.eagerly();
    await measure(neighbour, 3);
    const [beside, refused] = await Promise.all([measure(neighbour, 5), measure(flood, 5)]);
    for (const each of [flood, neighbour]) each.close();

    const pace = ({ admitted, passed }: typeof alone) => `${admitted}/s at a median of ${percentile(passed, 0.5)} ms`;
    say(`  8 connections alone: ${pace(alone)}`);
    say(`  beside 500 that are refused ${refused.offered} times a second: ${pace(beside)}`);
    return [
      beside.shed.length + beside.others > 0 && 'the neighbour was refused',
      beside.admitted < alone.admitted / 4 && 'the neighbour was starved',
    ];
  });
