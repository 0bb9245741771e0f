import { tokenRequest } from '../clients/agent.ts';
import { STREAM } from '../clients/envoy-calls.ts';
import type { Scenario } from '../context.ts';
import { compare, REDIS_US, SERVICE_US, TOTAL_US } from '../measure/compare.ts';
import { interleave, medianOf } from '../measure/figures.ts';
import { makeMany } from '../measure/load.ts';
import { ELAPSED_MS, usedBytes } from '../measure/redis.ts';
import { atLeast, atMost, formatNumber } from '../report.ts';
import { askingForPage } from '../rigs/page.ts';
import { OFFER } from '../rigs/policy.ts';
import { type Site, startSite } from '../rigs/site.ts';
import type { Settings } from '../settings.ts';
import { COUNT_US, countingUsage, FIRST_LIST, FIRST_SEARCH, timeOversight } from './scale-oversight.ts';

const FEW = 100;

/** A token each for `count` new workloads, in an order that has nothing to do with their place in memory. */
async function seed(site: Site, count: number, { concurrency }: Settings): Promise<string[]> {
  const made = await makeMany(count, concurrency, async (n) => {
    const form = { assertion: await site.newWorkload(), scope: `offer:${OFFER}`, purpose: `Index shelf-${n}-of-docs` };
    const { access_token: token } = await site.agentApi.json(tokenRequest(form));
    return { token, place: Math.random() };
  });
  return made.sort((a, b) => a.place - b.place).map(({ token }) => token);
}

export const scale: Scenario = {
  name: 'scale',
  summary: 'many live contracts against few: CPU, Redis per shard and per contract, list, search, top',
  async run(context) {
    const { settings } = context;
    // At the gRPC port only this wiring both takes a slot and releases it.
    const small = await startSite(context, { wiring: 'proc' });
    const large = await startSite(context, { wiring: 'proc' });
    const emptyBytes = await usedBytes(large.redis);
    const spread = askingForPage(large.grpc, STREAM, await seed(large, settings.contracts, settings));
    // Each token is verified, and each account is made, before the clock starts.
    await makeMany(settings.contracts, settings.concurrency, spread);
    const tokens = await seed(small, FEW, settings);

    const [one, few, many] = ['1 contract', `${FEW} contracts`, `${formatNumber(settings.contracts)} contracts`];
    const subjects = {
      [one]: small.direct(askingForPage(small.grpc, STREAM, tokens.slice(0, 1))),
      [few]: small.direct(askingForPage(small.grpc, STREAM, tokens)),
      [many]: large.direct(spread),
    };
    const rows = await compare(subjects, { ...settings, concurrency: 4 * settings.concurrency });
    const kibEach = ((await usedBytes(large.redis)) - emptyBytes) / settings.contracts / 1024;

    const oversight = await timeOversight(large, settings);

    const counting = await interleave(settings.runs, {
      [few]: await countingUsage(context, small, FEW),
      [many]: await countingUsage(context, large, settings.contracts),
    });

    const countingShare = (100 * medianOf(counting, many, COUNT_US)) / medianOf(rows, many, SERVICE_US);
    const usual = Object.keys(oversight).filter((row) => row !== FIRST_LIST && row !== FIRST_SEARCH);
    const slowestMs = Math.max(...usual.map((row) => medianOf(oversight, row, ELAPSED_MS)));
    const perRedisS = (row: string): number => 1e6 / medianOf(rows, row, REDIS_US);
    return {
      tables: [
        { title: 'Admission and release, by number of contracts in use', rows },
        { title: 'Usage counting', rows: counting },
        { title: `The operator API with ${many}`, rows: oversight },
      ],
      targets: [
        atMost(1.15, `CPU with ${many} ÷ ${few}`, medianOf(rows, many, TOTAL_US) / medianOf(rows, few, TOTAL_US)),
        atMost(2, 'Redis memory for each contract with its workload, KiB', kibEach),
        atLeast(150_000, `Requests per CPU-second of Redis, ${one}`, perRedisS(one)),
        atLeast(50_000, `Requests per CPU-second of Redis, ${many}`, perRedisS(many)),
        atMost(100, `The slowest of list, search and top with ${many}, ms`, slowestMs),
        atMost(100, `${FIRST_LIST}, ms`, medianOf(oversight, FIRST_LIST, ELAPSED_MS)),
        atMost(100, `${FIRST_SEARCH}, ms`, medianOf(oversight, FIRST_SEARCH, ELAPSED_MS)),
        atMost(5, `Usage counting with ${many}, % of admitd's CPU`, countingShare),
      ],
    };
  },
};
