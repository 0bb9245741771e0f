import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { compilePolicy, loadPolicy, MAX_POLICY_BYTES, parsePolicy } from '../../src/policy/load.ts';
import { warningsOf } from '../../src/policy/warnings.ts';
import { errorsOf, FULL, ISSUER, offerText, policyOf, SITE, targetOf } from './fixtures.ts';

const MISTAKES = join(FULL, '../mistakes');
const HOUR = 3_600_000;
const text = readFileSync(FULL, 'utf8');
const full = loadPolicy(FULL);
const folder = mkdtempSync(join(tmpdir(), 'admitd-policy-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(bytes) {
  writeFileSync(join(folder, 'policy.yaml'), bytes);
  return loadPolicy(join(folder, 'policy.yaml'));
}
const data = (policy) =>
  JSON.stringify(policy, (_, value) => (value instanceof Map || value instanceof Set ? [...value] : value));
const offerOf = (settings, options = {}) => policyOf(offerText(settings), options).offers.get('docs')!;

test.each(readdirSync(MISTAKES))('%s gets the one error that its first line gives', (name) => {
  const expected = /^# (.*)/.exec(readFileSync(join(MISTAKES, name), 'utf8'))![1];
  expect(errorsOf(() => loadPolicy(join(MISTAKES, name)))).toEqual([expect.stringContaining(expected)]);
});

test('all mistakes are reported at once, in the order of the file, each with file, line and key', () => {
  const broken = text
    .replace('task_claim', 'taskClaim')
    .replace('cost: 10', 'cots: 10, acess: public')
    .replace('prefix: /beta, mode: shadow', 'prefix: /assets/beta, access: shared')
    .replace('[acme, cluster, mesh]', '[acme, clutser]')
    .replace('ttl: 1h', 'ttl: 60');
  expect(errorsOf(() => parsePolicy(broken, 'p.yaml')).map((error) => error.split(': ', 2).join(' '))).toEqual([
    'line 10 issuers[0].taskClaim',
    'line 28 routes[3].access',
    'line 30 routes[5].cots',
    'line 30 routes[5].acess',
    'line 48 offers.docs.issuers[1]',
    'line 52 offers.docs.ttl',
  ]);
  expect(() => parsePolicy(broken, 'p.yaml')).toThrow('p.yaml:10:5: issuers[0].taskClaim: unknown key');
});

test.each([
  ['with a byte order mark and CRLF', `\uFEFF${text.replaceAll('\n', '\r\n')}`],
  ['as UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['as big-endian UTF-16', Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['as JSON with tabs', JSON.stringify({ $schema: './policy.schema.json', ...parse(text) }, null, '\t')],
  ['as JSON on one line', JSON.stringify(parse(text))],
  ['with no-break spaces', text.replaceAll('  ', '\u00A0\u00A0')],
  ['with document markers', `%YAML 1.1\n---\n${text}...\n`],
  ['with quoted numbers', text.replace(/(?<=: )\d+(?=[,\s])/g, '"$&"')],
  ['with lone items for lists', text.replace(/\[(POST|GET|acme|search|503)\]/g, '$1')],
  ['in other letter case', text.replaceAll('POST', 'post').replaceAll('public', 'Public')],
  [
    'with anchors and merge keys',
    `x-base: &base { in_flight: 8, requests: 1 }\nx-slow: &slow { rate: 50/s, in_flight: 1 }\n${text}`.replace(
      '{ in_flight: 8, requests: 5000, rate: 50/s }',
      '{ requests: 5000, <<: [*base, *slow] }',
    ),
  ],
])('a policy saved %s is the same policy', (_, bytes) => {
  expect(data(saved(bytes))).toBe(data(full));
});

test('empty sections are as good as none', () => {
  const empty = 'hosts:\ncors: []\nissuers:\nroutes:\noffers:\nidempotency:\nanonymous:\nlimits:\n  tenant:\n';
  expect(data(policyOf(empty))).toBe(data(policyOf('')));
});

test('a file that cannot be a policy is refused with the cause', () => {
  const bomb = Array.from(
    { length: 30 },
    (_, index) => `x-${index + 1}: &a${index + 1} [*a${index}, *a${index}]\n`,
  ).join('');
  expect(() => loadPolicy(join(folder, 'absent.yaml'))).toThrow('no such file');
  expect(() => saved('# nothing yet\n')).toThrow('the policy is empty');
  expect(() => saved(Buffer.from(text, 'latin1'))).toThrow(':49:14: offers.docs.purpose: is not valid UTF-8');
  expect(() => saved(Buffer.from(text, 'utf16le'))).toThrow('save it as UTF-8');
  expect(() => saved(`\`\`\`yaml\n${text}\`\`\`\n`)).toThrow('Markdown fence');
  expect(() => saved('#'.repeat(MAX_POLICY_BYTES + 1))).toThrow('limit of 4MiB');
  expect(() => policyOf(`x-0: &a0 x\n${bomb}`)).toThrow('with aliases expanded');
  expect(() => policyOf('x-loop: &a [*a]')).toThrow('no anchor');
  expect(() => policyOf(`routes: [${'1,'.repeat(20_001)}]`)).toThrow('has 20001 items; the limit is 20000');
});

test('any damage to a policy gives a policy, or errors on lines of the file that are safe to print', () => {
  const junk = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 3 }),
    fc.constantFrom(...'\n:,[]{}*&!|?-#"\x1b', ': ', '<<: ', '~', '__proto__'),
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(text.length), fc.nat(12), junk), { minLength: 1, maxLength: 3 }), (edits) => {
      const damaged = edits.reduce((all, [at, cut, put]) => all.slice(0, at) + put + all.slice(at + cut), text);
      for (const error of errorsOf(() => warningsOf(compilePolicy(damaged, 'p.yaml')))) {
        expect(error).toMatch(/^line [1-9]\d?: \P{Cc}+$/u);
      }
    }),
    { seed: 5, numRuns: 400 },
  );
});

test('each kind of issuer gets its own defaults', () => {
  const issuerOf = (settings) => policyOf(`issuers: { name: a, ${settings} }`).issuers.get('a');
  expect(full.issuers.get('acme')).toMatchObject({
    keys: { url: 'https://id.acme.example', discover: true },
    taskClaim: ['task_id'],
    tenantClaim: ['org', 'id'],
  });
  expect(full.issuers.get('cluster')).toMatchObject({
    taskClaim: ['kubernetes.io', 'pod', 'uid'],
    keys: {
      url: 'https://kubernetes.default.svc/openid/v1/jwks',
      tokenFile: expect.stringContaining('serviceaccount'),
    },
  });
  expect(full.issuers.get('mesh')).toEqual({ name: 'mesh', kind: 'spiffe', issuer: 'spiffe://mesh.example' });
  expect(issuerOf('trust_domain: spiffe://a.example, keys: b.json')?.keys).toEqual({ file: resolve('b.json') });
  expect(issuerOf('issuer: "http://[::1]:8080"')?.keys).toMatchObject({ discover: true });
  expect(issuerOf('kind: kubernetes, keys: https://k.example/jwks, ca_file: ca.pem, token_file: t')?.keys).toEqual({
    url: 'https://k.example/jwks',
    discover: false,
    caFile: resolve('ca.pem'),
    tokenFile: resolve('t'),
  });
});

test('an offer is finite by default, and a person approves its mutations for one ttl', () => {
  expect(offerOf('')).toMatchObject({
    budget: { inFlight: 8, requests: 10_000, mutations: 0 },
    ttlMs: HOUR,
    maxLifetimeMs: 24 * HOUR,
    approval: 'auto',
  });
  expect(offerOf('ttl: 2d').maxLifetimeMs).toBe(48 * HOUR);
  expect(offerOf('budget: { mutations: 1 }')).toMatchObject({
    approval: 'human',
    maxLifetimeMs: HOUR,
    approvalTimeoutMs: HOUR,
  });
  expect(full.offers.get('orders')).toMatchObject({
    requireBinding: true,
    revokeAfter: { refusals: 100, withinMs: 10_000 },
  });
});

test('an offer is open only to its issuers, subjects and claims', () => {
  const { isOpenTo } = full.offers.get('orders')!;
  const claims = { org: { plan: 'gold' }, verified: true };
  expect(isOpenTo('acme', 'buyer-1', claims)).toBe(true);
  expect(isOpenTo('acme', 'buyer-1', { ...claims, org: { plan: ['free', 'silver'] } })).toBe(true);
  expect(isOpenTo('mesh', 'buyer-1', claims)).toBe(false);
  expect(isOpenTo('acme', 'a-buyer-1', claims)).toBe(false);
  expect(isOpenTo('acme', 'buyer-1', { ...claims, verified: false })).toBe(false);
  expect(isOpenTo('acme', 'buyer-1', { verified: true })).toBe(false);
  expect(offerOf('claims: { constructor: "*" }').isOpenTo('acme', 'a', {})).toBe(false);
  const glob = offerOf('subjects: a.*.b*b');
  expect(['a.x.bb', 'a..b/b', 'a.x.b', 'aXx.bb'].filter((sub) => glob.isOpenTo('acme', sub, {}))).toEqual([
    'a.x.bb',
    'a..b/b',
  ]);
});

test('default ceilings make room for the offers, and for ceilings that are set below them', () => {
  const { limits } = policyOf(offerText('budget: { in_flight: 500, requests: 1M, mutations: 50k }, ttl: 1m'));
  for (const ceiling of [limits.workload, limits.subject, limits.tenant]) {
    expect(ceiling.inFlight).toBeGreaterThanOrEqual(500);
    expect(ceiling.requests.count).toBeGreaterThanOrEqual(1440e6);
    expect(ceiling.mutations.count).toBeGreaterThanOrEqual(1440 * 50e3);
    expect(Math.min(ceiling.contracts, ceiling.negotiations.count, ceiling.tokens.count)).toBeGreaterThan(10_000);
  }
  expect(policyOf(offerText('budget: { requests: 1e13 }, ttl: 1s')).limits.tenant.requests.count).toBe(1e13);
  expect(policyOf('limits: { workload: { in_flight: 5000 } }').limits.tenant.inFlight).toBe(80_000);
  expect(full.limits.tenant).toMatchObject({ contracts: 10_000, storedBytes: 2 ** 31 });
});

test('address ranges are given in one form', () => {
  const { anonymous } = policyOf(
    'anonymous: { pools: { a: { rate: 1/s, ranges: [192.0.2.9/24, 192.0.2.1, "2001:DB8:0::1/32"] } } }',
  );
  expect(anonymous.pools[0].ranges).toEqual(['192.0.2.0/24', '192.0.2.1/32', '2001:db8::/32']);
});

test('with ext_authz alone, slots and keys are off, and a policy that names them is refused', () => {
  const authz = { wiring: 'authz' };
  expect(offerOf('', authz).budget.inFlight).toBeUndefined();
  expect(
    policyOf('routes: { prefix: /a, idempotency: off }', authz).rulesFor(targetOf('POST /b')).idempotency,
  ).toBeUndefined();
  const errors = errorsOf(() => loadPolicy(FULL, authz));
  expect(errors.map((error) => /: (\S+): cannot work with --wiring authz/.exec(error)?.[1])).toEqual([
    'idempotency',
    'routes[6].idempotency',
    'routes[8].idempotency',
    'routes[9].mcp',
    'offers.docs.budget.in_flight',
    'offers.orders.budget.in_flight',
    'limits.workload.in_flight',
    'limits.tenant.in_flight',
  ]);
});

test.each([
  [offerText(''), []],
  [offerText('').replace(', task_claim: task', ''), ['issuers[0]']],
  [
    offerText('').replace('task_claim: task', 'task_claim: pod.uid, keys: absent.json'),
    ['issuers[0].task_claim', 'issuers[0].keys'],
  ],
  [ISSUER, ['offers', 'issuers[0]']],
  [`${offerText('')}mode: shadow\nhosts: docs.example.com`, ['mode', 'hosts']],
  [`${offerText('')}routes: { prefix: /a, class: read, host: a.example }`, ['routes[0].class', 'routes[0].host']],
  [`${offerText('')}routes: { prefix: /a, idempotency: { free_on: 502 } }`, ['routes[0].idempotency.free_on']],
  [`${offerText('')}routes: { prefix: /a, access: bypass, cost: 2 }`, ['routes[0].cost']],
  [offerText('').replace('prefix: /', 'methods: POST, prefix: /'), ['offers.docs.scope[0]']],
  [
    `${offerText('')}limits: { tenant: { in_flight: 7, requests: 200000/d } }`,
    ['limits.tenant.in_flight', 'limits.tenant.requests'],
  ],
  [`${offerText('')}limits: { tenant: { in_flight: 8, requests: 240000/d } }`, []],
])('warnings %# are about the right keys', (policy, keys) => {
  expect(warningsOf(compilePolicy(SITE + policy, 'p.yaml')).map(({ key }) => key)).toEqual(keys);
});
