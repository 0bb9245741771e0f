import { negotiate } from '../clients/agent.ts';
import type { Scenario } from '../context.ts';
import { interleave } from '../measure/figures.ts';
import { makeMany, timeMs } from '../measure/load.ts';
import { ELAPSED_MS } from '../measure/redis.ts';
import { runAdmitd, runNode } from '../rigs/cli.ts';
import { PAGE_PATH } from '../rigs/page.ts';
import { OFFER } from '../rigs/policy.ts';
import { startSite } from '../rigs/site.ts';

export const cli: Scenario = {
  name: 'cli',
  summary: 'each command from start to exit, and `serve` from start to ready',
  async run(context) {
    const site = await startSite(context, { replicas: 2 });
    const [contract] = await makeMany(100, 4, () => negotiate(site));
    const env = { ADMITD_OPERATOR_URL: site.operatorApi.url, ADMITD_OPERATOR_TOKEN: site.stack.operatorToken };
    const policy = ['--policy', site.policyFile];
    const timing = (args: string[], expected: string) => async () => ({
      [ELAPSED_MS]: await timeMs(async () => {
        if (!(await runAdmitd(args, env)).includes(expected)) throw new Error(`it did not print "${expected}"`);
      }),
    });
    const spare = site.stack.replicas[1]!;

    const rows = await interleave(context.settings.runs, {
      'Node with nothing to do': async () => ({ [ELAPSED_MS]: await timeMs(() => runNode(['--eval', '0'])) }),
      '`--help`': timing(['--help'], 'serve'),
      '`keys generate`': timing(['keys', 'generate', '-'], '"keys"'),
      '`policy check`': timing(['policy', 'check', ...policy], OFFER),
      '`policy explain`': timing(['policy', 'explain', ...policy, '--offer', OFFER, PAGE_PATH], 'allow'),
      '`envoy-config`': timing(['envoy-config', ...policy, '--origin', site.origin.url], 'ext_authz'),
      '`contracts list`': timing(['contracts', 'list'], 'active'),
      '`contracts show`': timing(['contracts', 'show', contract!.id], contract!.id),
      '`top --json`': timing(['top', '--json'], 'spenders'),
      '`serve`, until ready': async () => {
        await spare.kill();
        return { [ELAPSED_MS]: await timeMs(() => spare.start()) };
      },
    });
    return { tables: [{ title: 'The command line', rows }] };
  },
};
