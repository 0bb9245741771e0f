import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { scratchFolder } from '../../../src/dev/leftovers.ts';
import { locate } from '../../../src/dev/programs.ts';
import { runProgram } from '../../support/command.ts';
import { unpackDebian } from '../../support/debian.ts';

// conda-forge's Prometheus comes without it.
const promtool = await locate('promtool', {
  commands: ['promtool'],
  package: 'promtool',
  version: 'stable',
  file: 'usr/bin/promtool',
  install: (folder) => unpackDebian(join(folder, 'package'), ['prometheus']),
  advice: 'Put promtool on PATH (brew install prometheus).',
});

const { spec } = parse(readFileSync('deploy/components/prometheus/alerts.yaml', 'utf8'));
const rules = spec.groups.flatMap((group) => group.rules);

/** A counter that gains so much a minute. Every series has a sample a minute for 20 minutes. */
const gaining = (perMinute) => `0+${perMinute}x20`;
const level = (value) => `${value}+0x20`;
const blip = '0+0x19 1';
const BUCKET = 'admitd_redis_duration_seconds_bucket';
const redisCalls = (quick) => ({
  [`${BUCKET}{le="0.1"}`]: gaining(quick),
  [`${BUCKET}{le="0.5"}`]: gaining(1000),
  [`${BUCKET}{le="+Inf"}`]: gaining(1000),
});
const decisions = (unavailable) => ({
  'admitd_decisions_total{reason="unavailable"}': gaining(unavailable),
  'admitd_decisions_total{reason="rate_exceeded"}': gaining(1000),
});
const checks = (failed) => ({
  'envoy_http_ext_authz_error{job="admitd-envoy"}': gaining(failed),
  'envoy_http_downstream_rq_total{job="admitd-envoy",envoy_http_conn_manager_prefix="edge"}': gaining(1000),
});
const webhook = (delivered) => ({
  'admitd_webhook_deliveries_total{outcome="failed"}': gaining(1),
  'admitd_webhook_deliveries_total{outcome="delivered"}': gaining(delivered),
});
const one = (series, firing, quiet) => [{ [series]: firing }, { [series]: quiet }];

/** For each alert: series that fire it, series that nearly do, and its labels if they are more than the severity. */
const CASES = {
  AdmitdDown: [
    { 'up{job="admitd",pod="a"}': level(0), 'up{job="other"}': level(1) },
    { 'up{job="admitd",pod="a"}': level(0), 'up{job="admitd",pod="b"}': level(1) },
  ],
  AdmitdRedisUnusable: one('admitd_redis_unusable_primaries', level(1), blip),
  AdmitdUnavailable: [decisions(20), decisions(5)],
  AdmitdChecksFailing: [checks(20), checks(5)],
  AdmitdRedisFilling: one('admitd_redis_memory_ratio', level(0.85), level(0.75)),
  AdmitdRedisSlow: [redisCalls(950), redisCalls(995)],
  AdmitdRedisUnreplicated: one('admitd_redis_unreplicated_total', blip, level(7)),
  AdmitdSaturated: one('process_cpu_seconds_total{job="admitd"}', gaining(54), gaining(42)),
  AdmitdPolicyStale: one('admitd_policy_stale', level(1), blip),
  AdmitdEventsDropped: one('admitd_events_dropped_total', blip, level(7)),
  AdmitdOutcomesUnknown: one('admitd_changes_total{event="idempotency_unknown"}', blip, level(7)),
  AdmitdStoredAnswersFilling: [
    ...one('admitd_idempotency_stored_ratio{pool="public"}', level(0.95), level(0.85)),
    { pool: 'public' },
  ],
  AdmitdWebhookFailing: [webhook(0), webhook(1)],
};

test.each(rules)('$alert fires on its fault, and not just short of it', async ({ alert, labels, annotations }) => {
  const [firing, quiet, moreLabels] = CASES[alert];
  const scenario = (series, expected) => ({
    interval: '1m',
    input_series: Object.entries(series).map(([name, values]) => ({ series: name, values })),
    alert_rule_test: [{ eval_time: '20m', alertname: alert, exp_alerts: expected }],
  });
  const tests = [
    scenario(firing, [{ exp_labels: { ...labels, ...moreLabels }, exp_annotations: annotations }]),
    scenario(quiet, []),
  ];
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'rules.yaml'), stringify(spec));
  writeFileSync(join(cwd, 'tests.yaml'), stringify({ rule_files: ['rules.yaml'], tests }));
  const { code, stdout, stderr } = await runProgram(promtool, ['test', 'rules', 'tests.yaml'], {
    cwd,
  });
  expect(code, stdout + stderr).toBe(0);
});
