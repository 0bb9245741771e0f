import { admit } from '../clients/agent.ts';
import { STREAM } from '../clients/envoy-calls.ts';
import { bearer } from '../clients/http.ts';
import type { Scenario } from '../context.ts';
import { compare, SERVICE_US, type Subject } from '../measure/compare.ts';
import { medianOf } from '../measure/figures.ts';
import { atMost } from '../report.ts';
import { checking, checkingEmpty } from '../rigs/checks.ts';
import { askingForPage, PAGE_PATH } from '../rigs/page.ts';
import { startEmptyServer } from '../rigs/server.ts';
import { startSite } from '../rigs/site.ts';

const EMPTY = 'Empty handler';

export const check: Scenario = {
  name: 'check',
  summary: 'an allowed request at the gRPC port, beside an empty grpc-js handler',
  async run(context) {
    const [empty, emptyStream] = [await startEmptyServer(context), await startEmptyServer(context)];
    const checks: Record<string, Subject> = {};
    for (const wiring of ['both', 'authz'] as const) {
      const site = await startSite(context, { wiring });
      const request = { path: PAGE_PATH, headers: bearer((await admit(site)).token) };
      checks[EMPTY] ??= checkingEmpty(empty, request);
      checks[`admitd, wiring ${wiring}`] = checking(site, request);
    }
    const rows = await compare(checks, context.settings, { latency: true });

    const site = await startSite(context, { wiring: 'proc' });
    const tokens = [(await admit(site)).token];
    const streams = {
      [EMPTY]: { call: askingForPage(emptyStream.grpc, STREAM, tokens), processes: { service: emptyStream.pid } },
      'admitd, wiring proc': site.direct(askingForPage(site.grpc, STREAM, tokens)),
    };

    const ratio = medianOf(rows, 'admitd, wiring both', SERVICE_US) / medianOf(rows, EMPTY, SERVICE_US);
    return {
      tables: [
        { title: 'An allowed Check', rows },
        { title: 'An allowed ext_proc stream', rows: await compare(streams, context.settings, { latency: true }) },
      ],
      targets: [atMost(1.5, "admitd's CPU per allowed Check ÷ the empty handler's", ratio)],
    };
  },
};
