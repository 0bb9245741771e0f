// Rows that repeat one Check at the gRPC port.
import { asking, CHECK } from '../clients/envoy-calls.ts';
import type { GrpcClient } from '../clients/grpc.ts';
import { H2LOAD_VERSION, h2load } from '../clients/h2load.ts';
import type { HttpRequest } from '../clients/http.ts';
import type { Subject } from '../measure/compare.ts';
import type { GrpcServer } from './server.ts';
import type { Site } from './site.ts';

function repeating(client: GrpcClient, request: HttpRequest, reason?: string): Pick<Subject, 'call' | 'flood'> {
  const message = CHECK.encode(request);
  return {
    call: asking(client, CHECK, () => message, reason),
    flood: H2LOAD_VERSION ? h2load(client.url + CHECK.path, message) : undefined,
  };
}

export function checkingEmpty(server: GrpcServer, request: HttpRequest): Subject {
  return { ...repeating(server.grpc, request), processes: { service: server.pid } };
}

/** Each must be allowed or, given a `reason`, refused for just that. */
export function checking(site: Site, request: HttpRequest, reason?: string): Subject {
  const { call, flood } = repeating(site.grpc, request, reason);
  const label = `reason="${reason ?? 'within_contract'}"`;
  const count = () => site.metric('admitd_decisions_total', label);
  return { ...site.direct(call), flood, witness: { name: `admitd, as ${label},`, count, perCall: 1 } };
}
