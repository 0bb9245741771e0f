import { launchBrowser } from '../../test/support/browser.ts';
import { negotiate } from '../clients/agent.ts';
import type { Scenario } from '../context.ts';
import { interleave, type Sample } from '../measure/figures.ts';
import { makeMany } from '../measure/load.ts';
import { within } from '../measure/wait.ts';
import { startSite } from '../rigs/site.ts';

const CONTRACTS = 1000;
const PURPOSE = 'Shown in the console';

/** Runs in the page before its own scripts, since the driver's polling is too coarse a clock. */
const WATCH = `window.shown = new Promise((resolve) => {
  const look = () => document.body?.textContent.includes('${PURPOSE}') && resolve(performance.now());
  new MutationObserver(look).observe(document, { childList: true, subtree: true });
})`;

const FETCHED_KIB = `performance.getEntries().reduce((total, entry) => total + (entry.transferSize ?? 0), 0) / 1024`;

export const consolePage: Scenario = {
  name: 'console',
  summary: 'the console in Chromium, with an empty cache, until it shows a contract',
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
    return { tables: [{ title: 'The console', rows: await interleave(runs, { Overview: load }) }] };
  },
};
