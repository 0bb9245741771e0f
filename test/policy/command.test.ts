import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { explain } from '../../src/cli/explanation.ts';
import { policyJsonSchema } from '../../src/policy/json-schema.ts';
import { compilePolicy, parsePolicy } from '../../src/policy/load.ts';
import { FULL, ISSUER, SITE } from './fixtures.ts';

const ROOT = join(FULL, '../../..');
const text = readFileSync(FULL, 'utf8');
const compiled = compilePolicy(text, FULL);

const run = (...args) =>
  new Promise<any>((resolve) => {
    execFile(
      process.execPath,
      [join(ROOT, 'dist/cli/main.js'), 'policy', ...args],
      { cwd: join(FULL, '..') },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

function ask(line, { offer, tool, host = 'api.example.com', ...headers }: any = {}) {
  const [method, path] = line.split(' ');
  return explain(compiled, { request: { id: '', method, host, path, headers, address: '' }, offer, tool });
}

test('check passes a valid policy with its warnings, unless it is strict', async () => {
  const [plain, strict] = await Promise.all([
    run('check', 'full.yaml'),
    run('check', '--policy', 'full.yaml', '--strict', '--json'),
  ]);
  expect(plain.code).toBe(0);
  expect(plain.stdout).toContain('full.yaml:14:5: warning: issuers[2]: mesh has no `task_claim`');
  expect(strict.code).toBe(1);
  expect(JSON.parse(strict.stdout)).toMatchObject({
    ok: false,
    errors: [],
    policy: { offers: { docs: { ttlMs: 3_600_000 } } },
  });
});

test('check fails a policy with a mistake, in words or as JSON', async () => {
  const file = 'mistakes/unknown-key.yaml';
  const [plain, json] = await Promise.all([run('check', file), run('check', file, '--json')]);
  expect([plain.code, json.code]).toEqual([1, 1]);
  expect(plain.stderr).toContain(`${file}:8:15: offers.docs.budget.inflight: unknown key`);
  expect(JSON.parse(json.stdout).errors).toMatchObject([{ line: 8, column: 15, key: 'offers.docs.budget.inflight' }]);
});

test('explain prints the line behind each rule, and takes a URL as it is typed', async () => {
  const asked = ['explain', '--policy', 'full.yaml', '--offer'];
  const [allowed, denied, unknown] = await Promise.all([
    run(...asked, 'orders', 'post', '/orders', '-H', 'Idempotency-Key: 1'),
    run(...asked, 'docs', 'https://api.example.com/admin/../docs', '--json'),
    run(...asked, 'doc', '/docs'),
  ]);
  expect([allowed.code, denied.code, unknown.code]).toEqual([0, 2, 1]);
  expect(allowed.stdout).toMatch(/idempotency +required +full\.yaml:31 routes\[6\]\.idempotency/);
  expect(JSON.parse(denied.stdout)).toMatchObject({ decision: 'deny', status: 400, reason: 'request_ambiguous' });
  expect(unknown.stderr).toContain('did you mean "docs"?');
});

test.each([
  ['GET /status', {}, 'allow'],
  ['GET /catalogue', {}, 'allow'],
  ['GET /docs', {}, 'token_missing'],
  ['GET /docs', { offer: 'docs' }, 'allow'],
  ['GET /docs-admin', { offer: 'docs' }, 'out_of_scope'],
  ['GET /docs', { offer: 'docs', host: 'other.example' }, 'out_of_scope'],
  ['GET /docs', { offer: 'docs', upgrade: 'websocket' }, 'class_not_granted'],
  ['POST /orders', { offer: 'orders' }, 'idempotency_key_missing'],
  ['POST /checkout', { 'idempotency-key': '1' }, 'idempotency_key_invalid'],
  ['POST /mcp', { offer: 'orders', tool: 'render' }, 'allow'],
  ['POST /mcp', { offer: 'orders', tool: 'erase' }, 'out_of_scope'],
])('%s with %j is explained as %s', (line, question, outcome) => {
  const { reason, decision } = ask(line, question);
  expect(reason ?? decision).toBe(outcome);
});

test('explain says when a rule applies by another spelling, and when a refusal is only logged', () => {
  const cost = { setting: 'cost', value: 10, line: 30, key: 'routes[5].cost', respelled: true };
  expect(ask('GET /docs/Export', { offer: 'docs' }).steps).toContainEqual(cost);
  expect(ask('GET /beta')).toMatchObject({ reason: 'token_missing', shadow: true });
});

test('policy.schema.json is current: write it again with `admitd policy schema`', () => {
  expect(JSON.parse(readFileSync(join(ROOT, 'policy.schema.json'), 'utf8'))).toEqual(policyJsonSchema());
});

test('the JSON Schema takes what admitd takes, and marks unknown and missing keys', () => {
  const isValid = new Ajv({ allowUnionTypes: true }).compile(policyJsonSchema());
  const loose = `${SITE}${ISSUER}x-notes: 1\nlimits:\nroutes: { path: /mcp, mcp: true, methods: POST }`;
  const wrong = [text.replace('cost: 10', 'cots: 10'), text.replace('issuers: [acme]', ''), 'mode: enforce'];
  expect([text, loose, ...wrong].map((policy) => isValid(parse(policy)))).toEqual([true, true, false, false, false]);
});

test('the examples in the manual are valid together', () => {
  const manual = readFileSync(join(ROOT, 'docs/policy.md'), 'utf8');
  const [first, ...sections] = [...manual.matchAll(/^```yaml\n(.*?)^```/gms)].map((match) => match[1]);
  expect(parsePolicy(first, 'policy.md').offers.size).toBeGreaterThan(0);
  const routes = sections.flatMap((section) => parse(section).routes ?? []);
  const whole = Object.assign(parse(first), ...sections.map((section) => parse(section)), { routes });
  expect(parsePolicy(JSON.stringify(whole), 'policy.md').routes).toHaveLength(routes.length);
});
