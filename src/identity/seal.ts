// A relayed write reaches Envoy twice, and the second time its peer is the relay. The seal carries what the edge knew
// of the real client the first time. It grants nothing: the second pass is decided like any other request.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { HEADERS } from '../protocol/names.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import type { EdgeRequest } from '../protocol/request.ts';

/** Headers that a listener writes about its peer, and would write again about the relay. */
const FORWARDING = [
  'x-forwarded-for',
  'x-forwarded-proto',
  'x-forwarded-port',
  'x-forwarded-client-cert',
  'x-envoy-external-address',
  'x-envoy-internal',
  'x-request-id',
] as const;

/** A seal is used within milliseconds. The rest is for the difference between two replicas' clocks. */
const VALID_MS = 5 * 60_000;
const MAC_LENGTH = 43;
const FORGED = refuse(
  'request_ambiguous',
  'The Admission-Relay header is not one that this site made for this request.',
);

type Contents = [madeAt: number, address: string, principal: string | null, forwarding: (string | null)[]];

/** The request as it first arrived, and the headers to put back so that the origin sees it that way too. */
export interface Unsealed {
  readonly request: EdgeRequest;
  readonly setHeaders: readonly (readonly [name: string, value: string])[];
  readonly removeHeaders: readonly string[];
}

export class Seals {
  readonly #keys: { secrets(purpose: string): readonly Buffer[] };

  constructor(keys: { secrets(purpose: string): readonly Buffer[] }) {
    this.#keys = keys;
  }

  make(request: EdgeRequest): string {
    const forwarding = FORWARDING.map((name) => request.headers[name] ?? null);
    const contents: Contents = [Date.now(), request.address, request.principal ?? null, forwarding];
    const payload = Buffer.from(JSON.stringify(contents)).toString('base64url');
    return mac(this.#keys.secrets('relay')[0] as Buffer, request, payload) + payload;
  }

  open(seal: string, request: EdgeRequest): Unsealed | Refusal {
    const given = Buffer.from(seal.slice(0, MAC_LENGTH));
    const payload = seal.slice(MAC_LENGTH);
    const signedWith = (secret: Buffer): boolean => timingSafeEqual(given, Buffer.from(mac(secret, request, payload)));
    if (given.length !== MAC_LENGTH || !this.#keys.secrets('relay').some(signedWith)) return FORGED;

    const [madeAt, address, principal, forwarding]: Contents = JSON.parse(Buffer.from(payload, 'base64url').toString());
    if (Math.abs(Date.now() - madeAt) > VALID_MS) return FORGED;
    const setHeaders: [string, string][] = [];
    const removeHeaders: string[] = [];
    let { headers } = request;
    for (const [index, name] of FORWARDING.entries()) {
      const value = forwarding[index] ?? undefined;
      if (headers[name] === value) continue;
      headers = { ...headers, [name]: value };
      if (value === undefined) removeHeaders.push(name);
      else setHeaders.push([name, value]);
    }
    return { request: { ...request, headers, address, principal: principal ?? undefined }, setHeaders, removeHeaders };
  }
}

/** Bytes above ASCII stay out of what is signed: Node reads them as Latin-1, and Envoy may turn them into `!`. */
function mac(secret: Buffer, { method, host, path, headers }: EdgeRequest, payload: string): string {
  const text = `${method} ${host} ${path} ${headers[HEADERS.idempotencyKey]} ${payload}`;
  return createHmac('sha256', secret)
    .update(text.replace(/[^ "-~]/g, ''))
    .digest('base64url');
}
