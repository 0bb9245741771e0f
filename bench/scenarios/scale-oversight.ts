// The operator's part of the scale scenario.
import { pino } from 'pino';
import { Registry } from 'prom-client';
import { Meter } from '../../src/oversight/meter.ts';
import { Store } from '../../src/redis/store.ts';
import type { RequestFacts } from '../../src/telemetry/event.ts';
import { view } from '../clients/operator.ts';
import type { Context } from '../context.ts';
import { interleave, type Rows, type Sample, summarize } from '../measure/figures.ts';
import { type Call, cycle, saturate } from '../measure/load.ts';
import { timeWithSlowlog } from '../measure/redis.ts';
import type { Site } from '../rigs/site.ts';
import type { Settings } from '../settings.ts';

export const FIRST_LIST = "A replica's first list";
export const FIRST_SEARCH = 'Its first search of all contracts, which waits for its index';
export const COUNT_US = 'µs a decision';

/** About what one replica decides between two reports. */
const DECISIONS_PER_REPORT = 8000;

/** A search may stop early and give a cursor, so it is followed to its first page of matches, or to its end. */
function searching(site: Site, query: string, expected: number): Call {
  return async () => {
    let page = await view(site, `/v1/contracts?${query}`);
    while (page.contracts.length === 0 && page.next) {
      page = await view(site, `/v1/contracts?${query}&cursor=${page.next}`);
    }
    if (page.contracts.length !== expected) throw new Error(`found ${page.contracts.length}, not ${expected}`);
  };
}

export async function timeOversight(site: Site, { runs }: Settings): Promise<Rows> {
  const calls: Record<string, Call> = {
    Top: async () => {
      const { spenders } = await view(site, '/v1/usage?window=1m');
      if (spenders.length === 0) throw new Error('nobody is listed as spending');
    },
    List: searching(site, 'limit=50', 50),
    'List those pending (none)': searching(site, 'state=pending', 0),
    'Find the oldest by workload': searching(site, `workload=${encodeURIComponent('acme/crawler-0#task-0')}`, 1),
    'Search for a word in the oldest': searching(site, 'q=shelf-0-of', 1),
    'Search for a word in none': searching(site, 'q=nowhere', 0),
  };
  const samplers = Object.entries(calls).map(([name, call]) => [name, () => timeWithSlowlog(site.redis, call)]);
  const first = summarize([await timeWithSlowlog(site.redis, calls.List!)]);
  const whole = summarize([await timeWithSlowlog(site.redis, calls['Search for a word in none']!)]);
  return { [FIRST_LIST]: first, [FIRST_SEARCH]: whole, ...(await interleave(runs, Object.fromEntries(samplers))) };
}

/** Counting cannot be turned off in admitd, so its meter is timed here: one interval's decisions and their report. */
export async function countingUsage({ own }: Context, site: Site, contracts: number): Promise<() => Promise<Sample>> {
  const log = pino({ enabled: false });
  const store = await Store.open(site.stack.redisUrl, log, new Registry());
  own({ stop: () => store.close() });
  const next = cycle(
    Array.from({ length: contracts }, (_, n) => ({ contract: `c${n}`, workload: `acme/crawler#${n}` }) as RequestFacts),
  );
  const interval = async (): Promise<void> => {
    const meter = new Meter(store, log);
    for (let n = 0; n < DECISIONS_PER_REPORT; n++) meter.count('allow', 'within_contract', next());
    await meter.close();
  };
  return async () => {
    const start = process.cpuUsage();
    const intervals = await saturate(interval, 1, 200);
    const { user, system } = process.cpuUsage(start);
    return { [COUNT_US]: (user + system) / (intervals * DECISIONS_PER_REPORT) };
  };
}
