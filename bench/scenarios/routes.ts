import { loadPolicy } from '../../src/policy/load.ts';
import { admit } from '../clients/agent.ts';
import { asking, CHECK } from '../clients/envoy-calls.ts';
import { bearer } from '../clients/http.ts';
import type { Scenario } from '../context.ts';
import { compare, type Subject } from '../measure/compare.ts';
import { interleave, type Sample } from '../measure/figures.ts';
import { cycle, timeMs } from '../measure/load.ts';
import { formatNumber } from '../report.ts';
import { runAdmitd } from '../rigs/cli.ts';
import { manyRoutes, pathOfRoute } from '../rigs/policy.ts';
import { startSite } from '../rigs/site.ts';
import { brief } from '../settings.ts';

const PATHS_ASKED = 1000;

export const routes: Scenario = {
  name: 'routes',
  summary: 'large policies: the time to load one, and the cost of a Check under it',
  async run(context) {
    const { settings } = context;
    const loads: Record<string, () => Promise<Sample>> = {};
    const subjects: Record<string, Subject> = {};
    for (const count of settings.routes) {
      const row = `${formatNumber(count)} routes`;
      const site = await startSite(context, { routes: manyRoutes(count) });
      loads[row] = async () => ({
        'load ms': await timeMs(async () => {
          if (loadPolicy(site.policyFile, { wiring: 'both' }).routes.length < count) throw new Error('routes are lost');
        }),
        '`policy check` ms': await timeMs(() => runAdmitd(['policy', 'check', site.policyFile])),
      });

      const headers = bearer((await admit(site)).token);
      const messages = Array.from({ length: PATHS_ASKED }, (_, n) =>
        CHECK.encode({ path: `${pathOfRoute(Math.floor(Math.random() * count))}/${n}/details`, headers }),
      );
      subjects[row] = site.direct(asking(site.grpc, CHECK, cycle(messages)));
    }
    return {
      tables: [
        { title: 'Loading a policy', rows: await interleave(Math.min(3, settings.runs), loads) },
        {
          title: 'An allowed Check, by number of routes',
          rows: await compare(subjects, { ...brief(settings), warmMs: settings.warmMs }),
        },
      ],
    };
  },
};
