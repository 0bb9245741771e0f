// A real Prometheus scrapes a real run, as the PodMonitors would have it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { answersOk, Child } from '../../../src/dev/child.ts';
import { scratchFolder } from '../../../src/dev/leftovers.ts';
import { findProgram } from '../../../src/dev/programs.ts';
import { keyedWrite, OFFER } from '../../idempotency/writes.ts';
import { freePort, type Site, send, startOrigin, startSite, until } from '../../support/index.ts';

const read = (file) => readFileSync(`deploy/components/prometheus/${file}`, 'utf8');
const queries = JSON.parse(read('admitd.json')).panels.flatMap(({ title, targets = [] }) =>
  targets.map(({ expr }) => ({ title, expr })),
);
const rules = parse(read('alerts.yaml')).spec.groups.flatMap((group) => group.rules);

let site: Site;
let prometheus: Child;
let url: string;
let webhook;
let token: string;

async function startPrometheus(targets) {
  const scrape_configs = parseAllDocuments(read('monitors.yaml')).map((document) => {
    const { metadata, spec } = document.toJS();
    const [{ path, relabelings }] = spec.podMetricsEndpoints;
    const hosts = targets[metadata.name].map((target) => new URL(target).host);
    const static_configs = [{ targets: hosts, labels: { namespace: 'admitd' } }];
    return { job_name: relabelings[0].replacement, metrics_path: path, static_configs };
  });
  const folder = scratchFolder();
  const file = join(folder, 'prometheus.yaml');
  writeFileSync(file, stringify({ global: { scrape_interval: '1s' }, scrape_configs }));
  url = `http://127.0.0.1:${await freePort()}`;
  return new Child({
    name: 'Prometheus',
    command: await findProgram('prometheus'),
    args: [`--config.file=${file}`, `--storage.tsdb.path=${folder}`, `--web.listen-address=${new URL(url).host}`],
    isReady: () => answersOk(`${url}/-/ready`),
  }).start();
}

async function valuesOf(query: string): Promise<number[]> {
  const { json } = await send(url, '/api/v1/query', { form: { query } });
  if (json.error) throw new Error(json.error);
  return json.data.result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
}

async function someTraffic() {
  await Promise.all([site.send('/docs', { token }), site.send('/docs'), keyedWrite(site, token).send()]);
}

beforeAll(async () => {
  webhook = await startOrigin();
  const secret = `whsec_${Buffer.alloc(32, 1).toString('base64')}`;
  site = await startSite({
    wiring: 'both',
    policy: { offers: { all: OFFER, reviewed: { ...OFFER, approval: 'human' } } },
    redis: { args: ['--maxmemory', '100mb'] },
    serveFlags: ['--approval-webhook', webhook.url, '--approval-webhook-secret', secret],
  });
  prometheus = await startPrometheus({
    admitd: site.replicas.map(({ metrics }) => metrics),
    envoy: [site.envoy.admin],
  });
  ({ token } = await site.admit('all'));
  await site.negotiate(await site.jwt(), { offer: 'reviewed' });
}, 600_000);
afterAll(() => Promise.all([site?.stop(), prometheus?.kill(), webhook?.stop()]));

test.each(queries)('the panel $title has data', async ({ expr }) => {
  const query = expr.replaceAll('$namespace', 'admitd').replaceAll('$__rate_interval', '1m');
  const values = await until(async () => {
    await someTraffic();
    const found = await valuesOf(query);
    return found.length > 0 && found;
  }, 40_000);
  expect(Math.min(...values)).toBeGreaterThanOrEqual(0);
});

test.each(rules)('$alert reads series that exist', async ({ expr }) => {
  const selectors = expr.match(/\b(?:up|(?:admitd|envoy|process)_\w+)(?:\{.*?\})?/g);
  expect(selectors).not.toBeNull();
  for (const selector of selectors) {
    // Nothing fails in this run, so no series has a failure's label.
    const general = selector.replace(/(reason="unavailable"|outcome="failed")/, '');
    await until(async () => (await valuesOf(general)).length > 0);
  }
});

test("Redis's memory is reported as a share of its limit", async () => {
  const [ratio] = await valuesOf('max(admitd_redis_memory_ratio)');
  expect(ratio).toBeGreaterThan(0.005);
  expect(ratio).toBeLessThan(0.5);
});
