import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

let site: Site;
beforeAll(async () => {
  site = await startSite({
    policy: `
offers:
  crawl: { scope: [{ prefix: /docs }], budget: { in_flight: 8, requests: 1000 } }
  tiny: { scope: [{ prefix: / }], budget: { requests: 10 } }
  shift: { scope: [{ prefix: / }], budget: { requests: 3 }, ttl: 3s, max_lifetime: 8s }
  gated: { scope: [{ prefix: / }], budget: { mutations: 1 } }
limits:
  workload: { pending: 2, negotiations: 250/h, tokens: 250/h }
  subject: { requests: 1100/d }
  tenant: { requests: 1200/d, contracts: 510 }
`,
  });
});
afterAll(() => site.stop());
beforeEach(() => site.origin.reset());

const delegate = (credential, id, terms = {}) =>
  site.send(`/admission/contracts/${id}/children`, { token: credential, json: { purpose: 'a part', ...terms } });
const renew = ({ id, jwt }) => site.send(`/admission/contracts/${id}/renew`, { token: jwt, method: 'POST' });

async function child(credential, id, terms = {}) {
  const { json } = await delegate(credential, id, terms);
  return { ...json, token: await site.token(json.assertion, json.id) };
}

test('200 children on 200 addresses share one allowance and eight slots, and all stop with their parent', async () => {
  const parent = await site.admit('crawl', { claims: { org: 'orchestra' } });
  const children = await inParallel(200, 16, (index) => child(parent.jwt, parent.id, { name: `part-${index}` }));
  const send = (index, path) => site.send(path, { token: children[index].token, localAddress: `127.0.1.${index + 1}` });

  await inParallel(200, 200, async (index) => {
    for (let tries = 0; tries < 500; tries++) {
      if ((await send(index, '/docs?slow=2')).json?.reason === 'requests_exhausted') return;
    }
  });
  expect(site.origin.requests).toHaveLength(1000);
  expect(site.origin.peak).toBeLessThanOrEqual(8);
  await until(() => site.events({ event: 'decision', contract: children[7].id, name: 'part-7' }).length > 0);

  await site.revoke(parent.id);
  expect(tally(await inParallel(200, 16, (index) => send(index, '/docs')))).toEqual({ contract_revoked: 200 });
});

test('500 fresh identities stop at their tenant’s ceiling, while another tenant is refused nothing', async () => {
  const neighbour = await site.admit('crawl', { claims: { org: 'neighbour' } });
  const quiet = inParallel(100, 1, () => site.send('/docs/neighbour', { token: neighbour.token }));
  const swarm = await inParallel(500, 16, async () => {
    const { token } = await site.admit('tiny', { claims: { org: 'swarm' } });
    return inParallel(3, 1, () => site.send('/swarm', { token }));
  });

  expect(tally(swarm.flat())).toEqual({ 200: 1200, requests_exhausted: 300 });
  expect(site.origin.seen('/swarm')).toHaveLength(1200);
  expect(tally(await quiet)).toEqual({ 200: 100 });

  const more = await inParallel(20, 4, async () => site.negotiate(await site.jwt({ org: 'swarm' }), { offer: 'tiny' }));
  expect(tally(more)).toEqual({ 201: 10, contracts_exceeded: 10 });
});

test("new tasks of one subject stop at the subject's ceiling", async () => {
  const tasks = await inParallel(2, 1, () => site.admit('crawl', { claims: { org: 'tasks', sub: 'one' } }));
  const replies = await inParallel(1150, 8, (index) => site.send('/docs', { token: tasks[index % 2].token }));

  expect(tally(replies)).toEqual({ 200: 1100, requests_exhausted: 50 });
  expect(replies.at(-1)!.json.detail).toMatch(/subject/);
});

test('a chain goes four deep, each link no wider than the last, and a revoked link takes only what is below it', async () => {
  const root = await site.admit('crawl', { claims: { org: 'deep' } });
  const line = [
    await child(root.jwt, root.id, { scope: [{ prefix: '/docs/a' }], budget: { requests: 50, in_flight: 2 } }),
  ];
  while (line.length < 4)
    line.push(
      await child(line.at(-1).assertion, line.at(-1).id, { budget: { requests: 5000, in_flight: 50 }, ttl: '9h' }),
    );
  const [first, second, , last] = line;

  expect(last).toMatchObject({
    budget: { requests: 50, in_flight: 2, mutations: 0 },
    expires_at: root.contract.expires_at,
  });
  expect((await delegate(last.assertion, last.id)).json.reason).toBe('depth_exceeded');
  expect((await delegate(first.assertion, first.id, { scope: [{ prefix: '/docs' }] })).json.reason).toBe(
    'out_of_scope',
  );
  expect((await delegate(second.assertion, first.id)).json.reason).toBe('not_found');
  expect((await site.send('/docs/b', { token: last.token })).json.reason).toBe('out_of_scope');
  expect((await site.send('/docs/a', { token: last.token })).status).toBe(200);
  expect((await site.operator(`/v1/contracts/${first.id}`)).json.remaining.requests).toBe(49);

  const stream = await site.open('/docs/a?sse', { token: last.token });
  await site.revoke(second.id);
  expect(await stream.ended).toBe('cut');
  const replies = await inParallel(4, 1, (index) => site.send('/docs/a', { token: line[index].token }));
  expect(replies.map(({ status }) => status)).toEqual([200, 403, 403, 403]);
});

test('renewal carries a contract, its child and its stream over, refills only with each period, and stops at max_lifetime', async () => {
  const job = await site.admit('shift', { claims: { org: 'long' } });
  await Promise.all([renew(job), renew(job)]);
  const { token } = await child(job.jwt, job.id);
  const stream = await site.open('/stream?sse', { token });

  const last = await until(async () => {
    await renew(job);
    const { json } = await site.send('/work', { token });
    return json.reason === 'contract_expired' && (await site.operator(`/v1/contracts/${job.id}`)).json;
  });
  expect(Date.parse(last.expires_at) - Date.parse(job.contract.expires_at)).toBe(5000);
  expect(site.origin.requests).toHaveLength(3 * 3);
  expect(await stream.ended).toBe('cut');
  await until(
    () => site.events({ event: 'request_cut', reason: 'contract_expired', tenant: job.contract.tenant }).length === 1,
  );
});

test('after a thousand refusals the whole of a raise is there to spend, and a lowering holds at once', async () => {
  const { id, token } = await site.admit('tiny', { claims: { org: 'amended' } });
  const amend = (terms) => site.operator(`/v1/contracts/${id}/amend`, { json: { reason: 'a test', ...terms } });
  const spend = async (count) => tally(await inParallel(count, 8, () => site.send('/a', { token })));
  expect(await spend(1010)).toEqual({ 200: 10, requests_exhausted: 1000 });

  await amend({ budget: { requests: 40 } });
  expect(await spend(35)).toEqual({ 200: 30, requests_exhausted: 5 });
  await amend({ budget: { requests: 100 } });
  const { json } = await amend({ budget: { requests: 42 }, ttl: '5h' });
  expect(await spend(5)).toEqual({ 200: 2, requests_exhausted: 3 });
  expect(Date.parse(json.expires_at) - Date.parse(json.created_at)).toBeGreaterThan(4.9 * 3_600_000);
});

test('pending contracts are capped, and negotiation and the token endpoint have rates of their own', async () => {
  const { jwt, id } = await site.admit('tiny', { claims: { org: 'eager' } });
  expect(tally(await inParallel(4, 1, () => site.negotiate(jwt, { offer: 'gated' })))).toEqual({
    202: 2,
    contracts_exceeded: 2,
  });

  const contracts = tally(await inParallel(260, 8, () => site.negotiate(jwt, { offer: 'tiny' })));
  const tokens = tally(await inParallel(260, 8, () => site.requestToken(jwt, { contract: id })));
  expect(Object.keys(contracts).sort()).toEqual(['201', 'rate_exceeded']);
  expect(Object.keys(tokens).sort()).toEqual(['200', 'rate_exceeded']);
});
