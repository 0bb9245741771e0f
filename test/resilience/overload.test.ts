import { Registry } from 'prom-client';
import { expect, test, vi } from 'vitest';
import { Brake } from '../../src/admission/brake.ts';
import { send, startSite, tally, until } from '../support/index.ts';
import { remaining } from './traffic.ts';

test('Envoy sheds what a replica has no time for, at no cost to the budget or to open streams', async (context) => {
  const policy = { offers: { work: { scope: [{ prefix: '/' }], budget: { in_flight: 100, requests: 1000 } } } };
  const site = await startSite({ policy, replicas: 1, wiring: 'both', envoyOptions: { maxChecks: 4 } });
  context.onTestFinished(() => site.stop());
  const held = await site.admit('work');
  const streams: any[] = [];
  while (streams.length < 6) streams.push(await site.open('/open?hold', { token: held.token }));

  site.replicas[0].signal('SIGSTOP');
  const replies: any[] = [];
  const sent = Array.from({ length: 40 }, async () => replies.push(await site.send('/a', { token: held.token })));
  await until(() => replies.length >= 36);
  site.replicas[0].signal('SIGCONT');
  await Promise.all(sent);

  expect(tally(replies)).toEqual({ unavailable: 36, 200: 4 });
  expect(replies[0].headers['retry-after']).toBeDefined();
  expect(site.origin.seen('/a')).toHaveLength(4);
  const stats = await send(site.envoy.admin, '/stats?filter=^cluster.admitd_check.upstream_rq_.*_overflow');
  expect(stats.text).toContain('upstream_rq_active_overflow: 36');
  expect((await remaining(site, held)).requests).toBe(990);
  expect(streams.filter(({ isOpen }) => isOpen)).toHaveLength(6);
});

test("a tenant's flood of refusals is slowed only if it keeps a replica busy that others are using", (context) => {
  vi.useFakeTimers({ toFake: ['setInterval'] });
  const load = vi.spyOn(performance, 'eventLoopUtilization');
  context.onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  const brake = new Brake(new Registry());
  const [flooder, neighbour] = ['flood', 'calm'].map((tenant): any => ({ tenant, workload: `${tenant}/agent` }));
  /** How many refusals were delayed in a second, for the flooder and for its neighbour. */
  function second({ utilization, served, refusals = 1000 }: any) {
    brake.passed(served);
    const delayed = (facts: any, length: number) => Array.from({ length }, () => brake.refused(facts)).filter(Boolean);
    const counts = [delayed(flooder, refusals).length, delayed(neighbour, 200).length];
    load.mockReturnValue({ utilization, idle: 0, active: 0 });
    vi.advanceTimersByTime(1000);
    return counts;
  }

  const seconds = [
    [{ utilization: 0.2, served: flooder }, 0],
    [{ utilization: 1, served: flooder }, 0],
    [{ utilization: 1, served: flooder }, 0],
    [{ utilization: 0.2, served: neighbour }, 800],
    [{ utilization: 0.2, served: neighbour }, 800],
    [{ utilization: 0.2, served: neighbour, refusals: 10 }, 0],
    [{ utilization: 0.2, served: neighbour }, 0],
    [{ utilization: 0.2, served: neighbour }, 0],
  ] as const;
  expect(seconds.map(([given]) => second(given))).toEqual(seconds.map(([, delayed]) => [delayed, 0]));
});
