import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createSigner } from '../../src/dev/signer.ts';
import { ACCESS } from '../../src/http/operator/access.ts';
import { ROLES, reaches } from '../../src/protocol/oversight.ts';
import { type Site, send, startSite, until } from '../support/index.ts';
import { ask, delegate, HOSTILE, HOSTILE_SHOWN, POLICY, startCli, TOKEN_FLAGS, TOKENS } from './fixtures.ts';

const STAFF = 'https://staff.test';
let site: Site;
let staff: Awaited<ReturnType<typeof createSigner>>;

beforeAll(async () => {
  staff = await createSigner();
  const env = {
    ADMITD_OPERATOR_ISSUER: STAFF,
    ADMITD_OPERATOR_ISSUER_KEYS: staff.keysFile,
    ADMITD_OPERATOR_AUDIENCE: 'admitd',
    ADMITD_OPERATOR_ROLE_CLAIM: '/realm/roles',
    ADMITD_OPERATOR_ROLES: 'admin=sre, viewer=staff',
  };
  site = await startSite({ policy: POLICY, serveFlags: TOKEN_FLAGS, env });
});
afterAll(() => site?.stop());

const staffJwt = (claims = {}) =>
  staff.sign({ iss: STAFF, aud: 'admitd', sub: 'u-1', realm: { roles: ['staff'] }, ...claims });
const change = (id: string, action: string, json: object, token = site.operatorToken) =>
  site.operator(`/v1/contracts/${id}/${action}`, { json, token });
const ids = async (query: Record<string, string>) =>
  (await site.operator(`/v1/contracts?${new URLSearchParams(query)}`)).json.contracts.map(({ id }) => id);

describe('signing in', () => {
  test('every documented call is in the access table, and refuses every role below its own', async () => {
    const { paths } = (await site.operator('/v1/openapi.json')).json;
    const calls = Object.entries<object>(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace(/{(\w+)}/g, ':$1')}`),
    );
    expect(calls.toSorted()).toEqual(
      Object.keys(ACCESS)
        .filter((call) => ACCESS[call] !== 'anyone')
        .sort(),
    );

    for (const call of calls) {
      const [method, path] = call.split(' ');
      const anonymous = await site.operator(path, { method, token: undefined });
      expect([call, anonymous.status]).toEqual([call, 401]);
      expect(anonymous.headers['www-authenticate']).toBe('Bearer realm="admitd operators"');
      for (const role of ROLES.filter((role) => !reaches(role, ACCESS[call] as any))) {
        expect([call, (await site.operator(path, { method, token: TOKENS[role] })).status]).toEqual([call, 403]);
      }
    }
  });

  test("an agent's credentials, and a token that is nearly right, sign nobody in", async () => {
    const { jwt, token } = await site.admit('docs');
    for (const wrong of [jwt, token, site.operatorToken.slice(0, -1), `${site.operatorToken}0`]) {
      expect((await site.operator('/v1/contracts', { token: wrong })).status).toBe(401);
    }
  });

  test('a JWT has the highest role that its claim gives, and is named by an address only if that is verified', async () => {
    const session = async (claims) => (await site.operator('/v1/session', { token: await staffJwt(claims) })).json;
    expect(await session({ email: 'boss@example.com' })).toMatchObject({ name: 'oidc:u-1', role: 'viewer' });
    const verified = { email: 'u@example.com', email_verified: true, realm: { roles: ['staff', 'sre'] } };
    expect(await session(verified)).toMatchObject({ name: 'oidc:u@example.com', role: 'admin' });
    expect(await session({ realm: { roles: 'sre' } })).toMatchObject({ role: 'admin' });
    expect(await session({ realm: { roles: ['admin'] } })).toMatchObject({ status: 403 });
    expect(await session({ realm: null })).toMatchObject({ status: 403 });
    expect(await session({ aud: 'another-app' })).toMatchObject({ status: 401 });
    expect(await session({ iss: 'https://other.test' })).toMatchObject({ status: 401 });
  });
});

describe('changes', () => {
  test('an approver narrows the terms, the origin sees no more than those, and the audit says who and why', async () => {
    const { id, jwt, tenant } = await ask(site, 'restock', { org: 'approving' });
    const terms = { budget: { mutations: 1 }, scope: [{ methods: ['POST'], path: '/orders' }] };
    const approved = await change(id, 'approve', { reason: 'one order only', ...terms }, TOKENS.approver);
    expect(approved.json).toMatchObject({ state: 'active', ...terms });

    const token = await site.token(jwt, id, 'read mutate');
    const statuses = [];
    for (const path of ['/orders/x', '/orders', '/orders'])
      statuses.push((await site.send(path, { token, json: {} })).status);
    expect(statuses).toEqual([403, 200, 403]);
    expect(site.origin.seen('/orders')).toHaveLength(1);

    const entry = { event: 'contract_approved', actor: 'desk', reason: 'one order only', contract: id };
    for (const path of [`/v1/contracts/${id}/history`, `/v1/audit?tenant=${tenant}`, '/v1/audit?limit=1']) {
      expect((await site.operator(path)).json.changes).toMatchObject([entry]);
    }
    expect((await change(id, 'deny', { reason: 'too late' })).json.reason).toBe('state_conflict');
  });

  test('an approval that would widen a term is refused with its limit, and the request still waits', async () => {
    const budget = { in_flight: 2, requests: 9, mutations: 1, rate: '5/s' };
    const { id } = (await site.negotiate(await site.jwt(), { offer: 'orders', budget })).json;
    const wider: [object, string][] = [
      [{ budget: { in_flight: 3 } }, 'in_flight, which can be 2 at most'],
      [{ budget: { requests: 10 } }, 'requests, which can be 9 at most'],
      [{ budget: { mutations: 2 } }, 'mutations, which can be 1 at most'],
      [{ budget: { rate: '301/m' } }, 'rate, which can be 5/s at most'],
      [{ ttl: '20d' }, 'ttl, which can be 1h at most'],
      [{ scope: [{ prefix: '/' }] }, 'the scope'],
    ];
    for (const [terms, message] of wider) {
      expect((await change(id, 'approve', { reason: 'ok', ...terms })).json.detail).toContain(message);
    }
    expect((await change(id, 'approve', { reason: 'ok', budget })).json).toMatchObject({ state: 'active', budget });
    expect((await site.operator(`/v1/contracts/${id}/history`)).json.changes).toMatchObject([{ terms: budget }]);
  });

  test('a ban on a subject cuts its open response and refuses its new tasks, until it is lifted', async () => {
    const { token, id } = await site.admit('docs', { claims: { sub: 'banned' } });
    const stream = await site.open('/docs/feed?sse', { token });
    const json = { subject: 'test:acme/banned', reason: 'leaked key' };
    expect((await site.operator('/v1/bans', { json })).json).toMatchObject({ level: 'subject', actor: 'admin' });
    expect(await stream.ended).toBe('cut');
    const negotiate = async () => (await site.negotiate(await site.jwt({ sub: 'banned' }), { offer: 'docs' })).status;
    expect(await negotiate()).toBe(403);
    expect((await site.operator('/v1/bans')).json.bans).toContainEqual(expect.objectContaining({ name: json.subject }));

    const headers = { 'content-length': String(JSON.stringify(json).length) };
    expect((await site.operator('/v1/bans', { method: 'DELETE', json, headers })).status).toBe(200);
    expect(await negotiate()).toBe(201);
    expect((await site.operator(`/v1/contracts/${id}`)).json.state).toBe('revoked');
  });

  test('bad input names its cause and changes nothing', async () => {
    const { id, contract } = await site.admit('docs');
    const mistakes: [string, object | undefined, RegExp][] = [
      [`/v1/contracts/${id}/revoke`, {}, /reason: is required/],
      [`/v1/contracts/${id}/revoke`, { reason: ' ' }, /reason: is empty/],
      [`/v1/contracts/${id}/revoke`, { reason: 'x'.repeat(501) }, /the limit is 500/],
      [`/v1/contracts/${id}/amend`, { reason: 'x' }, /changes nothing/],
      [`/v1/contracts/${id}/amend`, { reason: 'x', budget: { request: 5 } }, /did you mean "requests"/],
      ['/v1/bans', { reason: 'x', tenant: 'test:acme', workload: contract.workload }, /exactly one/],
      ['/v1/bans', { reason: 'x', tenant: 'tset' }, /no issuer/],
      ['/v1/contracts?state=activ', undefined, /did you mean "active"/],
      ['/v1/contracts?tennant=a', undefined, /did you mean "tenant"/],
      ['/v1/contracts?limit=501', undefined, /limit of 500/],
      ['/v1/contracts?cursor=x', undefined, /cursor/],
    ];
    for (const [path, json, detail] of mistakes) {
      expect((await site.operator(path, { json })).json).toMatchObject({
        status: 400,
        detail: expect.stringMatching(detail),
      });
    }
    expect((await site.operator(`/v1/contracts/${id}`)).json).toEqual(contract);
    for (const unknown of ['nope', '0'.repeat(28)]) {
      for (const part of ['', '/history', '/refusals']) {
        expect((await site.operator(`/v1/contracts/${unknown}${part}`)).status).toBe(404);
      }
    }
  });
});

describe('the directory', () => {
  test('each filter finds exactly its contracts, those made a moment ago included', async () => {
    const tenant = 'test:finding';
    const claims = { org: 'finding', sub: 'crawler' };
    const first = await site.admit('docs', { claims, terms: { purpose: 'Index the Übersicht pages' } });
    expect(await ids({ tenant })).toEqual([first.id]);
    const second = await site.admit('strict', { claims: { ...claims, sub: 'crawler-2' } });
    const child = await delegate(site, first.jwt, first.id, { name: 'shard-7' });

    expect(await ids({ tenant })).toEqual([child.id, second.id, first.id]);
    expect(await ids({ tenant, offer: 'strict' })).toEqual([second.id]);
    expect(await ids({ workload: `${tenant}/crawler` })).toEqual([child.id, first.id]);
    expect(await ids({ workload: second.contract.workload })).toEqual([second.id]);
    expect(await ids({ purpose: 'the üBERSICHT' })).toEqual([first.id]);
    expect(await ids({ tenant, purpose: 'crawler' })).toEqual([]);
    expect(await ids({ parent: first.id })).toEqual([child.id]);
    expect(await ids({ q: 'SHARD-7 finding' })).toEqual([child.id]);
  });

  test('a search by state follows every way in which a state can change', async () => {
    const claims = { org: 'states' };
    const admit = () => site.admit('docs', { claims });
    const [active, revoked, banned, ended, expired] = [
      await admit(),
      await admit(),
      await admit(),
      await admit(),
      (await site.negotiate(await site.jwt(claims), { offer: 'docs', ttl: '1s' })).json,
    ];
    const sibling = await site.admit('docs', { jwt: revoked.jwt });
    const [cutOff, orphan] = [await delegate(site, active.jwt, active.id), await delegate(site, ended.jwt, ended.id)];
    const grandchild = await delegate(site, active.jwt, cutOff.id);
    const [pending, approved, denied] = [
      await ask(site, 'a', claims),
      await ask(site, 'b', claims),
      await ask(site, 'c', claims),
    ];
    const inState = async (state: string) => (await ids({ tenant: 'test:states', state })).sort();
    expect(await inState('revoked')).toEqual([]);

    await site.revoke(revoked.id);
    await site.revoke(cutOff.id);
    await site.operator('/v1/bans', { json: { workload: banned.contract.workload, reason: 'x' } });
    await site.send(`/admission/contracts/${ended.id}`, { method: 'DELETE', token: ended.jwt });
    await change(approved.id, 'approve', { reason: 'x' });
    await change(denied.id, 'deny', { reason: 'x' });
    await until(() => site.events({ event: 'contract_expired', contract: expired.id }).length);

    const expected = {
      revoked: [revoked, sibling, banned, cutOff, grandchild],
      ended: [ended, orphan],
      denied: [denied],
      expired: [expired],
      pending: [pending],
      active: [active, approved],
    };
    for (const [state, contracts] of Object.entries(expected)) {
      const wanted = contracts.map(({ id }) => id).sort();
      expect([state, await inState(state)]).toEqual([state, wanted]);
      // The other replica builds its mirror only now.
      const cold = await send(site.replicas[1].operator, `/v1/contracts?tenant=test:states&state=${state}`, {
        token: site.operatorToken,
      });
      expect([state, cold.json.contracts.map(({ id }) => id).sort()]).toEqual([state, wanted]);
    }
  });

  test('pages from alternating replicas give each contract once, while new ones are made', async () => {
    const all = await ids({ limit: '500' });
    const paged = [];
    for (let cursor = '', turn = 0; cursor !== undefined; turn++) {
      const path = `/v1/contracts?limit=7${cursor && `&cursor=${cursor}`}`;
      const { json } = await send(site.replicas[turn % 2].operator, path, { token: site.operatorToken });
      paged.push(...json.contracts.map(({ id }) => id));
      cursor = json.next;
      await site.admit('docs');
    }
    expect(all.length).toBeGreaterThan(14);
    expect(paged).toEqual(all);
  });
});

describe('the command line', () => {
  const cli = (args: string[], env?: NodeJS.ProcessEnv) => startCli(site, args, env).done;
  const json = async (...args: string[]) => JSON.parse((await cli([...args, '--json'])).stdout);

  test('it approves, amends, revokes and lifts', async () => {
    const { id, workload } = await ask(site);
    const approved = await json('contracts', 'approve', id, '-r', 'ok', '--requests', '5', '--scope', 'get /orders/**');
    expect(approved).toMatchObject({ budget: { requests: 5 }, scope: [{ methods: ['GET'], prefix: '/orders' }] });
    const amended = await json('contracts', 'amend', id, '-r', 'more', '--requests', '2,000', '--in-flight', '3');
    expect(amended).toMatchObject({ budget: { requests: 2000, in_flight: 3 }, remaining: { requests: 2000 } });
    expect((await cli(['contracts', 'revoke', id, '--reason', 'done'])).stdout).toMatch(/^State +revoked$/m);

    const [bans, shown] = await Promise.all([cli(['bans', 'list']), cli(['contracts', 'show', id])]);
    expect(bans.stdout).toMatch(new RegExp(`^workload +${workload} +orders .* admin +done$`, 'm'));
    expect(shown.stdout).toMatch(/contract_amended .* admin +more: in_flight 3, requests 2000/);
    expect((await cli(['bans', 'lift', '--workload', workload, '-r', 'mended'])).code).toBe(0);
    expect((await site.operator('/v1/bans')).text).not.toContain(workload);
  });

  test('each kind of failure has its own exit code, and prints nothing to stdout', async () => {
    const { id } = await site.admit('docs');
    const results = await Promise.all([
      cli(['contracts', 'amend', id, '-r', 'x', '--requests', 'many']),
      cli(['contracts', 'revoke', id, '-r', 'x'], { ADMITD_OPERATOR_TOKEN: TOKENS.viewer }),
      cli(['contracts', 'show', '..']),
      cli(['contracts', 'approve', id, '-r', 'x', '--json']),
      cli(['top', '--url', site.replicas[0].metrics]),
    ]);
    expect(results.map(({ code, stdout }) => [code, stdout])).toEqual([1, 3, 4, 5, 6].map((code) => [code, '']));
    expect(results[0].stderr).toMatch(/requests: "many" is not a whole number/);
  });

  test('what an agent wrote reaches a terminal as plain text, and a script unchanged', async () => {
    const { id, token } = await site.admit('docs', { claims: { org: 'hostile' }, terms: { purpose: HOSTILE } });
    await site.send('/docs', { token });
    await until(async () => (await site.operator('/v1/usage')).text.includes(id));
    const list = ['contracts', 'list', '--tenant', 'test:hostile'];
    const results = await Promise.all([
      cli([...list, '--json']),
      cli(list),
      cli(['contracts', 'show', id]),
      cli(['top']),
    ]);
    for (const { stdout } of results) expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{C}/u);
    for (const { stdout } of results.slice(1)) expect(stdout).toContain(HOSTILE_SHOWN);
    expect(JSON.parse(results[0].stdout).contracts[0].purpose).toBe(HOSTILE);
  });
});
