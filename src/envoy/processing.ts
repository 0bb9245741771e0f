// ext_proc's messages to and from plain types.
import type { HeaderList, Pass } from '../admission/decision.ts';
import type { Provenance, Watch } from '../admission/exchange.ts';
import type { EdgeRequest } from '../protocol/request.ts';
import { uniqueId } from '../redis/ids.ts';
import { headerAddition, headerMutation, readHeaders } from './headers.ts';
import {
  BODY_MODE,
  HEADER_MODE,
  PROC_FILTER,
  type ProcessingMode,
  type ProcessingRequest,
  type ProcessingResponse,
  type Value,
} from './messages.ts';
import { encodeProcessingResponse } from './protos.ts';
import { remembering } from './remembering.ts';

/** A message for Envoy, which may be encoded already. */
export type Reply = ProcessingResponse | Buffer;

/** Asking for response trailers alone keeps the stream open to the response's last byte, and ships no body. */
export const HOLD: ProcessingMode = {
  requestHeaderMode: HEADER_MODE.send,
  responseHeaderMode: HEADER_MODE.skip,
  requestBodyMode: BODY_MODE.none,
  responseBodyMode: BODY_MODE.none,
  requestTrailerMode: HEADER_MODE.skip,
  responseTrailerMode: HEADER_MODE.send,
};

export const WATCH_RESPONSE: ProcessingMode = { ...HOLD, responseHeaderMode: HEADER_MODE.send };

/** Streamed, never buffered: a buffer that overflowed would turn the answer into a 500 after the origin had acted. */
const READ_RESPONSE: ProcessingMode = { ...WATCH_RESPONSE, responseBodyMode: BODY_MODE.streamed };

/**
 * Partial, because in plain buffered mode Envoy stalls for good if a chunked upload fills its buffer before this mode
 * arrives. Trailers, because a request that has those and no body would otherwise pass without a word.
 */
export const bufferingRequest = remembering(
  (mode: ProcessingMode): ProcessingMode => ({
    ...mode,
    requestBodyMode: BODY_MODE.bufferedPartial,
    requestTrailerMode: HEADER_MODE.send,
  }),
);

/** What a decision made on the stream changes in the request and its response. */
export interface Edits {
  readonly set?: HeaderList;
  readonly remove?: readonly string[];
  readonly response?: HeaderList;
}

export function editsOf({ setHeaders, removeHeaders, responseHeaders, responseDefaults }: Pass): Edits {
  return {
    set: setHeaders,
    remove: removeHeaders,
    response: responseDefaults ? [...responseHeaders, ...responseDefaults] : responseHeaders,
  };
}

export function toEdgeRequest({ requestHeaders, attributes }: ProcessingRequest): EdgeRequest {
  const headers = readHeaders(requestHeaders?.headers);
  const fields = attributes?.[PROC_FILTER]?.fields;
  const peer = fields?.['source.address']?.stringValue ?? '';
  const portAt = peer.lastIndexOf(':');
  return {
    id: headers['x-request-id'] ?? uniqueId(),
    method: headers[':method'] ?? '',
    host: headers[':authority'] ?? '',
    path: headers[':path'] ?? '',
    headers,
    address: peer.startsWith('[') ? peer.slice(1, portAt - 1) : peer.slice(0, portAt),
    principal: fields?.['connection.uri_san_peer_certificate']?.stringValue,
  };
}

const unchanged = remembering(
  (modeOverride: ProcessingMode): Buffer => encodeProcessingResponse({ requestHeaders: {}, modeOverride }),
);

export function headersReply({ set, remove, response }: Edits, modeOverride: ProcessingMode): Reply {
  if (!set) return unchanged(modeOverride);
  const requestHeaders = { response: { headerMutation: headerMutation(set, remove) } };
  if (!response) return { requestHeaders, modeOverride };
  // There is no response yet to add headers to, so they wait as metadata, which the route writes out.
  const fields: Record<string, Value> = {};
  for (const [name, stringValue] of response) fields[name] = { stringValue };
  return { requestHeaders, modeOverride, dynamicMetadata: { fields: { [PROC_FILTER]: { structValue: { fields } } } } };
}

export const bodyReply = (set: HeaderList): ProcessingResponse => ({
  requestBody: { response: { headerMutation: headerMutation(set) } },
});

export function provenanceOf({ attributes }: ProcessingRequest): Provenance {
  const fields = attributes?.[PROC_FILTER]?.fields;
  return {
    details: fields?.['response.code_details']?.stringValue,
    attempts: fields?.['upstream.request_attempt_count']?.numberValue,
  };
}

export const headReply = ({ addHeaders, wantsBody }: Watch): ProcessingResponse => ({
  responseHeaders: { response: { headerMutation: headerAddition(addHeaders) } },
  modeOverride: wantsBody ? READ_RESPONSE : undefined,
});
