import { PATHS } from '../../src/protocol/names.ts';
import { type Agreed, delegate, negotiate, withToken } from '../clients/agent.ts';
import { createProver } from '../clients/dpop.ts';
import { bearer } from '../clients/http.ts';
import { change, revoke, view } from '../clients/operator.ts';
import type { Scenario } from '../context.ts';
import { compare } from '../measure/compare.ts';
import type { Call } from '../measure/load.ts';
import { HOST } from '../rigs/policy.ts';
import { type Site, startSite } from '../rigs/site.ts';
import { brief } from '../settings.ts';

async function agentCalls(site: Site): Promise<Record<string, Call>> {
  const contract = await negotiate(site);
  const own = ({ id, credential }: Agreed, method = 'GET', action = '') =>
    site.agentApi.send({ method, path: `${PATHS.contracts}/${id}${action}`, headers: bearer(credential) });
  const prove = createProver();
  return {
    Discovery: () => site.agentApi.send({ path: PATHS.discovery }),
    Negotiate: () => negotiate(site),
    'Negotiate and renew': async () => own(await negotiate(site), 'POST', '/renew'),
    'Negotiate and end': async () => own(await negotiate(site), 'DELETE'),
    'Make a child': () => delegate(site, contract),
    Status: () => own(contract),
    Token: () => withToken(site, contract),
    'Token with DPoP': () => withToken(site, contract, 'read', { host: HOST, dpop: prove('POST', PATHS.token) }),
  };
}

async function operatorCalls(site: Site): Promise<Record<string, Call>> {
  const { id } = await negotiate(site);
  return {
    Show: () => view(site, `/v1/contracts/${id}`),
    'List 50': () => view(site, '/v1/contracts?limit=50'),
    Top: () => view(site, '/v1/usage'),
    Amend: () => change(site, id, 'amend', { ttl: '1h' }),
    'Negotiate and revoke': async () => revoke(site, (await negotiate(site)).id),
    Audit: () => view(site, '/v1/audit'),
  };
}

export const apis: Scenario = {
  name: 'apis',
  summary: 'each call of the agent API and the operator API',
  async run(context) {
    const site = await startSite(context);
    const measure = (calls: Record<string, Call>, concurrency: number) => {
      const subjects = Object.entries(calls).map(([name, call]) => [name, site.direct(call)]);
      return compare(Object.fromEntries(subjects), { ...brief(context.settings), concurrency });
    };
    return {
      tables: [
        { title: 'The agent API', rows: await measure(await agentCalls(site), 16) },
        { title: 'The operator API', rows: await measure(await operatorCalls(site), 4) },
      ],
    };
  },
};
