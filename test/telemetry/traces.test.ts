import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { openTraces } from '../../src/telemetry/traces.ts';
import { freePort, type Site, startSite, until } from '../support/index.ts';
import { startCollector } from './collector.ts';

const CHECK = 'envoy.service.auth.v3.Authorization/Check';
const PROCESS = 'envoy.service.ext_proc.v3.ExternalProcessor/Process';

describe('through Envoy', () => {
  let collector;
  let site: Site;

  beforeAll(async () => {
    collector = await startCollector();
    const reporter = join(scratchFolder(), 'modules.cjs');
    writeFileSync(reporter, "process.on('exit', () => console.log(Object.keys(require.cache).join(' ')));");
    const tracing = {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_RESOURCE_ATTRIBUTES: 'deployment.environment.name=test',
      OTEL_BSP_SCHEDULE_DELAY: '20',
    };
    site = await startSite({
      wiring: 'both',
      policy: 'offers: { docs: { scope: [{ methods: [GET], prefix: /docs }] } }',
      nodeArgs: ['--require', reporter],
      env: (replica) => (replica === 0 ? tracing : {}),
      envoyOptions: { traces: { collector: new URL(collector.url), percent: 100 } },
      editEnvoy({ layered_runtime }) {
        layered_runtime.layers[0].static_layer['tracing.opentelemetry.min_flush_spans'] = 1;
      },
    });
    await site.replicas[1].stop();
    await site.settle();
  });
  afterAll(async () => {
    await site?.stop();
    collector?.stop();
  });

  const newTrace = (flags = '01') => {
    const trace = randomBytes(16).toString('hex');
    return { trace, headers: { traceparent: `00-${trace}-${randomBytes(8).toString('hex')}-${flags}` } };
  };
  const spanOf = (wanted) =>
    until(() => collector.spans.find((span) => Object.entries(wanted).every(([key, value]) => span[key] === value)));

  test('a replica with no OTEL_ variable loads nothing of the SDK', () => {
    const { output } = site.replicas[1];
    expect(output).toContain('@grpc/grpc-js');
    expect(output).not.toMatch(/@opentelemetry\/(?!api\/)/);
  });

  test("Check and the stream are children of Envoy's spans, in the trace that the origin continues", async () => {
    const { token, id } = await site.admit('docs');
    const { json } = await site.send('/docs/a?secret=1', { token });
    const trace = json.headers.traceparent.split('-')[1];
    const check = await spanOf({ trace, service: 'admitd', name: CHECK });
    const stream = await spanOf({ trace, service: 'admitd', name: PROCESS });
    for (const { parent } of [check, stream]) expect((await spanOf({ trace, id: parent })).service).toBe('envoy');
    expect(check.resource['deployment.environment.name']).toBe('test');
    expect(check.attributes).toMatchObject({
      'admitd.decision': 'allow',
      'admitd.contract': id,
      'url.path': '/docs/a',
    });
    const sent = JSON.stringify([check, stream]);
    expect(sent).not.toContain('secret');
    expect(sent).not.toContain(token);
  });

  test('a refusal has its reason, a cut is an event, and a call of the agent API is named by its route', async () => {
    const { token, id, jwt } = await site.admit('docs');
    const { trace, headers } = newTrace();
    await site.send('/admin', { token, headers });
    const refusal = await spanOf({ trace, service: 'admitd', name: CHECK });
    expect(refusal.attributes).toMatchObject({ 'admitd.reason': 'out_of_scope', 'admitd.contract': id });

    await site.send(`/admission/contracts/${id}`, { token: jwt, headers });
    const call = await spanOf({ trace, name: 'GET /admission/contracts/:id' });
    expect(call.attributes['http.response.status_code']).toBe(200);

    const download = await site.open('/docs/a?hold', { token, headers });
    await site.revoke(id);
    await download.ended;
    const stream = await spanOf({ trace, service: 'admitd', name: PROCESS });
    expect(stream.events).toEqual([{ name: 'request_cut', 'admitd.reason': 'contract_revoked' }]);
  });

  test('a request that is not sampled leaves no span, nor does a health check', async () => {
    const [skipped, sampled] = [newTrace('00'), newTrace()];
    await site.send('/docs', skipped);
    await site.send('/docs', sampled);
    await spanOf({ trace: sampled.trace, service: 'admitd' });
    expect(collector.spans.filter(({ trace, name }) => trace === skipped.trace || /health|readyz/i.test(name))).toEqual(
      [],
    );
  });

  test('requests pass while the collector is down', async () => {
    collector.stop();
    const { token } = await site.admit('docs');
    expect((await site.send('/docs', { token })).status).toBe(200);
  });
});

describe('the variables', () => {
  afterEach(() => vi.unstubAllEnvs());

  async function openWith(variables) {
    vi.stubEnv('OTEL_EXPORTER_OTLP_ENDPOINT', `http://127.0.0.1:${await freePort()}`);
    for (const [name, value] of Object.entries<string>(variables)) vi.stubEnv(name, value);
    return openTraces(pino({ enabled: false }));
  }

  test.each([{ OTEL_SDK_DISABLED: 'TRUE' }, { OTEL_TRACES_EXPORTER: 'none' }, { OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }])(
    '%o turns traces off',
    async (variables) => expect(await openWith(variables)).toBeUndefined(),
  );

  test.each(['grpc', 'http/json'])('the protocol %s has an exporter, and the sampler is obeyed', async (protocol) => {
    const traces = await openWith({ OTEL_EXPORTER_OTLP_PROTOCOL: protocol, OTEL_TRACES_SAMPLER: 'always_off' });
    expect(traces!.start('call', {}).isRecording()).toBe(false);
    await traces!.close();
  });

  test('an exporter or protocol that admitd lacks is an error, not silence', async () => {
    await expect(openWith({ OTEL_EXPORTER_OTLP_PROTOCOL: 'udp' })).rejects.toThrow('http/protobuf');
    await expect(openWith({ OTEL_TRACES_EXPORTER: 'zipkin' })).rejects.toThrow('otlp or none');
  });
});
