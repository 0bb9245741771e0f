import { setTimeout as sleep } from 'node:timers/promises';
import { launchBrowser } from '../../test/support/browser.ts';
import { admit, negotiate } from '../clients/agent.ts';
import { bearer } from '../clients/http.ts';
import { revoke } from '../clients/operator.ts';
import type { Scenario } from '../context.ts';
import { interleave, medianOf, type Sample } from '../measure/figures.ts';
import { makeMany } from '../measure/load.ts';
import { within } from '../measure/wait.ts';
import { atMost } from '../report.ts';
import { startSite } from '../rigs/site.ts';

const CONTRACTS = 1000;
const PURPOSE = 'Shown in the console';

/** Runs in the page before its own scripts, since the driver's polling is too coarse a clock. */
const WATCH = `window.shown = new Promise((resolve) => {
  const look = () => document.body?.textContent.includes('${PURPOSE}') && resolve(performance.now());
  new MutationObserver(look).observe(document, { childList: true, subtree: true });
})`;

const FETCHED_KIB = `performance.getEntries().reduce((total, entry) => total + (entry.transferSize ?? 0), 0) / 1024`;

const [STORM, FIRST_ROW_MS] = ['A storm of 100 refusals a second', 'first row ms'];

const untilFirstRow = (id: string): string => `new Promise((resolve) => {
  const look = () => document.querySelector('tbody tr a')?.hash.endsWith('${id}') && resolve();
  new MutationObserver(look).observe(document, { childList: true, subtree: true });
})`;

export const consolePage: Scenario = {
  name: 'console',
  summary:
    'the console in Chromium, with an empty cache, until it shows a contract; and until a storm is its first row',
  async run(context) {
    const { runs, contracts } = context.settings;
    const site = await startSite(context);
    await makeMany(Math.min(CONTRACTS, contracts), 16, () => negotiate(site, { purpose: PURPOSE }));
    const browser = await launchBrowser();
    context.own({ stop: () => browser.close() });

    const load = async (): Promise<Sample> => {
      const page = await browser.newPage();
      await page.addInitScript(WATCH);
      await page.goto(`${site.operatorApi.url}/#token=${site.stack.operatorToken}`);
      const sample = {
        'first contract shown ms': await within('a contract to be shown', page.evaluate<number>('window.shown')),
        'fetched KiB': await page.evaluate<number>(FETCHED_KIB),
      };
      await page.close();
      return sample;
    };
    await load();
    const loads = await interleave(runs, { Overview: load });

    const page = await browser.newPage();
    await page.goto(`${site.operatorApi.url}/#token=${site.stack.operatorToken}`);
    const storm = async (): Promise<Sample> => {
      // The page has older contracts to show, and the storm starts anywhere between two of its reads.
      const [polite, { id, token }] = [await admit(site), await admit(site)];
      await site.edge.send({ path: '/docs', headers: bearer(polite.token) });
      await page.getByRole('region', { name: 'Who is behind it' }).locator('tbody').waitFor();
      await sleep(Math.random() * 1000);

      const startedAt = performance.now();
      let shownAt: number | undefined;
      const shown = within('the storm to be the first row', page.evaluate(untilFirstRow(id))).finally(() => {
        shownAt = performance.now();
      });
      while (!shownAt) await Promise.all([site.edge.send({ path: '/admin', headers: bearer(token) }, 403), sleep(10)]);
      await Promise.all([shown, revoke(site, id)]);
      return { [FIRST_ROW_MS]: shownAt - startedAt };
    };
    const storms = await interleave(runs, { [STORM]: storm });
    return {
      tables: [
        { title: 'The console', rows: loads },
        { title: 'From the first request of a storm', rows: storms },
      ],
      targets: [atMost(2000, 'Until a storming agent is the first row, ms', medianOf(storms, STORM, FIRST_ROW_MS))],
    };
  },
};
