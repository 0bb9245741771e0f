import { asking, type Protocol } from '../clients/envoy-calls.ts';
import type { GrpcClient } from '../clients/grpc.ts';
import { bearer, type HttpClient } from '../clients/http.ts';
import { type Call, cycle } from '../measure/load.ts';
import { PAGE } from './origin.ts';

export const PAGE_PATH = '/docs/guide/install?lang=en';

/** The usual request through Envoy: a GET whose answer must be the origin's page. */
export function readingPage(client: HttpClient, headers: Record<string, string>): Call {
  return async () => {
    const { body } = await client.send({ path: PAGE_PATH, headers });
    if (!body.equals(PAGE)) throw new Error(`got ${body.subarray(0, 200)} in place of the origin's page`);
  };
}

/** The same request at the gRPC port, with each token in turn. All must be allowed. */
export function askingForPage(client: GrpcClient, protocol: Protocol, tokens: readonly string[]): Call {
  const messages = tokens.map((token) => protocol.encode({ path: PAGE_PATH, headers: bearer(token) }));
  return asking(client, protocol, cycle(messages));
}
