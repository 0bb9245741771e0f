import { HEADERS } from '../protocol/names.ts';

/** Lower-case names, in order, one entry for each field line. Values are Latin-1, so that any bytes survive. */
export type HeaderList = readonly (readonly [name: string, value: string])[];

/** The status and headers of an origin's response. */
export interface Head {
  readonly status: number;
  readonly headers: HeaderList;
}

export interface Answer extends Head {
  readonly body: Buffer;
}

/** These describe one connection, and no proxy passes them on (RFC 9110, section 7.6.1). */
export const HOP_BY_HOP: ReadonlySet<string> = new Set([
  'connection',
  'keep-alive',
  'proxy-connection',
  'te',
  'transfer-encoding',
  'upgrade',
]);

/** A cookie is a credential, which has no place in Redis. The others are about the first delivery alone. */
const NOT_KEPT = new Set([
  ...HOP_BY_HOP,
  'set-cookie',
  'proxy-authenticate',
  'trailer',
  'content-length',
  'x-envoy-upstream-service-time',
  HEADERS.replayed,
]);

export function headerOf(head: Head, name: string): string | undefined {
  return head.headers.find((header) => header[0] === name)?.[1];
}

/** The head as it is stored. Where the body is not kept, nothing will be replayed, and only the Location is of use. */
export function encodeHead(head: Head, isBodyKept: boolean): string {
  const named = (headerOf(head, 'connection') ?? '').toLowerCase().split(/\s*,\s*/);
  const headers = head.headers.filter(([name]) =>
    isBodyKept ? !NOT_KEPT.has(name) && !named.includes(name) : name === 'location',
  );
  return JSON.stringify({ status: head.status, headers });
}

export function decodeHead(stored: string): Head {
  return JSON.parse(stored);
}
