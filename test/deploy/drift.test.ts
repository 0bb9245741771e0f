// Files in deploy/ and docs/ that must keep in step with the code.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadPolicy } from '../../src/policy/load.ts';
import { runAdmitd } from '../support/command.ts';

const read = (file: string) => readFileSync(file, 'utf8');
const { scripts, version } = JSON.parse(read('package.json'));
const argumentsOf = (script: string): string[] => scripts[script].split(' ').slice(2);
const sources = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => read(`src/${file}`));
const matches = (texts: string[], pattern: RegExp) =>
  [...new Set(texts.flatMap((text) => [...text.matchAll(pattern)].map((match) => match[1])))].sort();

test.each([...scripts.manifests.matchAll(/(manifests:\w+).*? > (\S+)/g)].map((match) => match.slice(1)))(
  'what %s prints is committed (npm run manifests)',
  async (script, file) => expect(read(file)).toBe((await runAdmitd(...argumentsOf(script))).stdout),
);

test("Compose's policy fits the Envoy configuration that it shares with the base", async () => {
  const { stdout } = await runAdmitd(...argumentsOf('manifests:base'), '--policy', 'deploy/compose/policy.yaml');
  expect(stdout).toBe(read('deploy/base/config/envoy.yaml'));
});

test("Envoy Gateway's buffers hold the largest body that the policy allows", () => {
  const { maxRequestBytes } = loadPolicy('deploy/base/config/policy.yaml', {}).defaultIdempotency!;
  const sizes = matches([read('deploy/components/envoy-gateway/gateway.yaml')], /(?:bufferLimit|WindowSize): (\d+)Mi/g);
  expect(sizes).toEqual([String(maxRequestBytes / 2 ** 20)]);
});

test("the base runs this version's image", () => {
  expect(parse(read('deploy/base/kustomization.yaml')).images).toEqual([{ name: 'admitd', newTag: version }]);
});

test('docs/metrics.md has a row for every metric, and for no other', () => {
  const reporting = sources.filter((text) => text.includes("from 'prom-client'"));
  expect(matches([read('docs/metrics.md')], /^\| `(admitd_\w+)`/gm)).toEqual(matches(reporting, /'(admitd_\w+)'/g));
});

test('docs/metrics.md names every event', () => {
  const named = matches(sources, /(?:\bevent: |#note\(|#setTerms\(\w+, )'(\w+)'/g);
  expect(named).toEqual(expect.arrayContaining(['request_cut', 'contract_amended', 'idempotency_unknown']));
  expect(matches([read('docs/metrics.md')], /`(\w+)`/g)).toEqual(expect.arrayContaining(named));
});

test('every alert has its runbook', () => {
  const alerts = read('deploy/components/prometheus/alerts.yaml');
  const runbooks = matches([read('docs/operations.md')], /^### (Admitd\w+)/gm);
  expect(matches([alerts], /alert: (\w+)/g)).toEqual(runbooks);
  expect(matches([alerts], /operations\.md#(\w+)/g)).toEqual(runbooks.map((name) => name.toLowerCase()).sort());
});
