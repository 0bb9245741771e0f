import { afterAll, beforeAll, expect, test } from 'vitest';
import { explain } from '../../src/cli/explanation.ts';
import { compilePolicy, readPolicyText } from '../../src/policy/load.ts';
import { type Site, startSite, until } from '../support/index.ts';

const routes = [
  { prefix: '/status', access: 'public' },
  { prefix: '/assets', access: 'bypass' },
  { prefix: '/docs/export', cost: 10 },
  { prefix: '/docs/search', methods: ['POST'], class: 'read' },
  { path: '/docs/mcp', mcp: { read_tools: ['search'] } },
];
const offers = { docs: { scope: [{ prefix: '/docs' }], budget: { requests: 1000 } } };
const policy = { hosts: ['127.0.0.1'], routes, offers };

let site: Site;
beforeAll(async () => {
  site = await startSite({ policy, replicas: 1, wiring: 'both' });
});
afterAll(() => site.stop());

test('explain foretells what Envoy, the origin and the budget do with a request', async () => {
  const compiled = compilePolicy(readPolicyText(site.policyFile), site.policyFile);
  const { token, jwt, id } = await site.admit('docs');
  const requests: [string, string, Record<string, string>?][] = [
    ['GET', '/docs/a'],
    ['GET', '/docs/export'],
    ['GET', '/docs//EXPORT;x/'],
    ['HEAD', '/docs/%65xport'],
    ['GET', '/docs-admin'],
    ['GET', '/docs/..;x/admin'],
    ['GET', '/docs/a?_method=DELETE'],
    ['GET', '/docs/a', { host: 'other.example' }],
    ['POST', '/docs/search'],
    ['POST', '/docs/Search'],
    ['DELETE', '/docs/mcp'],
    ['GET', '/docs/MCP'],
    ['GET', '/status/A//b'],
    ['GET', '/Status'],
    ['GET', '/status', { host: 'other.example' }],
    ['GET', '/assets/a.css'],
    ['GET', '/assets/..;/docs'],
  ];
  let due = 0;
  for (const [method, path, headers = {}] of requests) {
    for (const offer of ['docs', undefined]) {
      const request = { id: '', method, host: headers.host ?? '127.0.0.1', path, headers, address: '' };
      const { decision, reason, status = 200, steps } = explain(compiled, { request, offer });
      site.origin.reset();
      const reply = await site.send(path, { method, headers, token: offer && token });
      const got = [reply.status, reply.headers['admission-reason'], site.origin.requests.length];
      expect(got, `${method} ${path} ${offer}`).toEqual([status, reason, Number(decision === 'allow')]);
      const said = Object.fromEntries(steps.map(({ setting, value }) => [setting, value]));
      if (decision === 'allow' && said.access === 'contract') due += Number(said.cost);
    }
  }
  const contract = await site.send(`/admission/contracts/${id}`, { token: jwt });
  expect([due, contract.json.remaining.requests]).toEqual([33, 1000 - 33]);
});

test('a running site keeps its policy through a bad file, and takes the next good one', async () => {
  site.writePolicy({ ...policy, routes: [...routes, { prefix: '/news', acess: 'public' }] });
  await until(() => site.metric('admitd_policy_stale'));
  expect([(await site.send('/status')).status, (await site.send('/news')).status]).toEqual([200, 401]);
  site.writePolicy({ ...policy, routes: [...routes, { prefix: '/news', access: 'public' }] });
  await until(async () => (await site.send('/news')).status === 200);
  expect(await site.metric('admitd_policy_stale')).toBe(0);
});
