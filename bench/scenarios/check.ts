import { admit } from '../clients/agent.ts';
import { CHECK, STREAM } from '../clients/envoy-calls.ts';
import type { Scenario } from '../context.ts';
import { compare, SERVICE_US, type Subject } from '../measure/compare.ts';
import { medianOf } from '../measure/figures.ts';
import { atMost } from '../report.ts';
import { askingForPage } from '../rigs/page.ts';
import { startEmptyServer } from '../rigs/server.ts';
import { startSite } from '../rigs/site.ts';

const EMPTY = 'Check, empty handler';
const ALLOWED = 'Check, wiring both';

export const check: Scenario = {
  name: 'check',
  summary: 'an allowed request at the gRPC port, beside an empty grpc-js handler',
  async run(context) {
    const subjects: Record<string, Subject> = {};
    for (const [call, protocol, wirings] of [
      ['Check', CHECK, ['both', 'authz']],
      ['Stream', STREAM, ['proc']],
    ] as const) {
      const empty = await startEmptyServer(context);
      for (const wiring of wirings) {
        const site = await startSite(context, { wiring });
        const tokens = [(await admit(site)).token];
        subjects[`${call}, empty handler`] ??= {
          call: askingForPage(empty.grpc, protocol, tokens),
          processes: { service: empty.pid },
        };
        subjects[`${call}, wiring ${wiring}`] = site.direct(askingForPage(site.grpc, protocol, tokens));
      }
    }

    const rows = await compare(subjects, context.settings, { latency: true });
    const ratio = medianOf(rows, ALLOWED, SERVICE_US) / medianOf(rows, EMPTY, SERVICE_US);
    return {
      tables: [{ title: 'An allowed request at the gRPC port', rows }],
      targets: [atMost(1.5, "admitd's CPU per allowed Check ÷ the empty handler's", ratio)],
    };
  },
};
