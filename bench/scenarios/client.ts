import { createClient } from '../../src/client/index.ts';
import { admit } from '../clients/agent.ts';
import { bearer } from '../clients/http.ts';
import type { Scenario } from '../context.ts';
import { compare, type Subject } from '../measure/compare.ts';
import { PAGE } from '../rigs/origin.ts';
import { PAGE_PATH } from '../rigs/page.ts';
import { OFFER } from '../rigs/policy.ts';
import { startSite } from '../rigs/site.ts';

export const client: Scenario = {
  name: 'client',
  summary: "the package's client beside a plain fetch with a token",
  async run(context) {
    const site = await startSite(context);
    const url = site.stack.edge + PAGE_PATH;
    const fetching = (send: () => Promise<Response>): Subject => {
      const subject = site.throughEnvoy(async () => {
        const text = await (await send()).text();
        if (text !== PAGE.toString()) throw new Error(`got ${text} in place of the origin's page`);
      });
      // The origin is in this process too, and costs the same in every row.
      return { ...subject, processes: { ...subject.processes, 'client + origin': process.pid } };
    };

    const headers = bearer((await admit(site)).token);
    const subjects: Record<string, Subject> = { 'fetch with a token': fetching(() => fetch(url, { headers })) };
    for (const dpop of [false, true]) {
      const agent = createClient({ site: site.stack.edge, offer: OFFER, credential: await site.newWorkload(), dpop });
      subjects[dpop ? 'Client with DPoP' : 'Client'] = fetching(() => agent.fetch(url));
    }
    const { settings } = context;
    const rows = await compare(subjects, { ...settings, runMs: settings.runMs / 3, concurrency: 16 });
    return { tables: [{ title: 'The client', rows }] };
  },
};
