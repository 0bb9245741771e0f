// A response as it is stored: a line of JSON for its head, then its bytes. entries.lua holds the format's version.
import type { Head } from '../admission/exchange.ts';
import { HEADERS } from '../protocol/names.ts';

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

/** Event streams have no end to wait for, and a gRPC answer is in its trailers, which a replay cannot have. */
const STREAMED = /^(?:text\/event-stream|multipart\/x-mixed-replace|application\/grpc)/i;

/** Whether the body that follows this head could be kept, as far as the head can tell. */
export function mayKeepBody(
  contentType: string | undefined,
  contentLength: string | undefined,
  maxBytes: number,
): boolean {
  return !STREAMED.test(contentType ?? '') && !(Number(contentLength) > maxBytes);
}
