import { MAX_DEPTH } from '../../src/protocol/contract.ts';
import { PATHS } from '../../src/protocol/names.ts';
import { type Agreed, admit, delegate, negotiate, withToken } from '../clients/agent.ts';
import { createProver } from '../clients/dpop.ts';
import { asking, STREAM } from '../clients/envoy-calls.ts';
import type { Scenario } from '../context.ts';
import { compare, TOTAL_US, warmUp } from '../measure/compare.ts';
import { medianOf } from '../measure/figures.ts';
import type { Call } from '../measure/load.ts';
import { atMost } from '../report.ts';
import { askingForPage, PAGE_PATH } from '../rigs/page.ts';
import { HOST } from '../rigs/policy.ts';
import { type Site, startSite } from '../rigs/site.ts';
import { brief } from '../settings.ts';

const ROOT = 'Root contract';
const DEEP = `Child at depth ${MAX_DEPTH}`;

async function deepest(site: Site): Promise<Agreed> {
  let contract = await negotiate(site);
  for (let depth = 0; depth < MAX_DEPTH; depth++) contract = await delegate(site, contract);
  return contract;
}

async function proving(site: Site): Promise<Call> {
  const prove = createProver();
  const { token } = await withToken(site, await negotiate(site), 'read', {
    host: HOST,
    dpop: prove('POST', PATHS.token),
  });
  const headers = () => ({ authorization: `DPoP ${token}`, dpop: prove('GET', PAGE_PATH, token) });
  return asking(site.grpc, STREAM, () => STREAM.encode({ path: PAGE_PATH, headers: headers() }));
}

export const decisions: Scenario = {
  name: 'decisions',
  summary: 'other allowed requests at the gRPC port: a deep child, DPoP, public and shared routes',
  async run(context) {
    const routes = [{ prefix: '/blog', access: 'shared' }];
    const site = await startSite(context, { wiring: 'proc', routes });
    const anonymous = (path: string): Call => {
      const message = STREAM.encode({ path });
      return asking(site.grpc, STREAM, () => message);
    };
    const subjects = {
      [ROOT]: site.direct(askingForPage(site.grpc, STREAM, [(await admit(site)).token])),
      [DEEP]: site.direct(askingForPage(site.grpc, STREAM, [(await withToken(site, await deepest(site))).token])),
      'DPoP, a new proof each time': site.direct(await proving(site)),
      'Public route': site.direct(anonymous('/status')),
      'Shared route, no contract': site.direct(anonymous('/blog/post')),
    };
    await warmUp(subjects[ROOT], context.settings);

    const rows = await compare(subjects, brief(context.settings));
    const ratio = medianOf(rows, DEEP, TOTAL_US) / medianOf(rows, ROOT, TOTAL_US);
    return {
      tables: [{ title: 'Kinds of allowed request at the gRPC port', rows }],
      targets: [atMost(1.15, `CPU at depth ${MAX_DEPTH} ÷ depth 0`, ratio)],
    };
  },
};
