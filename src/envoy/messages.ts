// The messages of proto/ as protos.ts decodes and encodes them. A field with its default value (empty, 0, false)
// does not travel, so it arrives as undefined.

/** The filters' names, which are also the namespaces of their metadata and attributes. */
export const AUTHZ_FILTER = 'envoy.filters.http.ext_authz';
export const PROC_FILTER = 'envoy.filters.http.ext_proc';

export const HEADER_MODE = { send: 1, skip: 2 } as const;
export const BODY_MODE = { none: 0, streamed: 1, buffered: 2, bufferedPartial: 3 } as const;
export const APPEND_ACTION = { append: 0, addIfAbsent: 1, overwrite: 2 } as const;
export const SERVING_STATUS = { serving: 1, notServing: 2 } as const;

type ValueOf<T> = T[keyof T];

export interface HeaderValue {
  key: string;
  value?: string;
  rawValue?: Buffer;
}

export interface HeaderMap {
  headers?: HeaderValue[];
}

export interface TextHeaderMap {
  headers?: { key: string; value?: string; rawValue?: string }[];
}

export interface HeaderValueOption {
  header: HeaderValue;
  append?: { value: boolean };
  appendAction?: ValueOf<typeof APPEND_ACTION>;
  keepEmptyValue?: boolean;
}

export interface Value {
  numberValue?: number;
  stringValue?: string;
  boolValue?: boolean;
  structValue?: Struct;
}

export interface Struct {
  fields?: Record<string, Value | undefined>;
}

export interface HttpRequest {
  id?: string;
  method?: string;
  host?: string;
  path?: string;
  headers?: Record<string, string>;
  headerMap?: TextHeaderMap;
}

export interface CheckRequest {
  attributes?: {
    source?: { address?: { socketAddress?: { address?: string } }; principal?: string };
    request?: { http?: HttpRequest };
    contextExtensions?: Record<string, string | undefined>;
  };
}

export interface CheckResponse {
  status: { code: number };
  deniedResponse?: { status: { code: number }; headers?: HeaderValueOption[]; body?: string };
  okResponse?: {
    headers?: HeaderValueOption[];
    headersToRemove?: string[];
    responseHeadersToAdd?: HeaderValueOption[];
  };
  dynamicMetadata?: Struct;
}

export interface HttpHeaders {
  /** An encoded HeaderMap. */
  headers?: Buffer;
  endOfStream?: boolean;
}

export interface HttpBody {
  body?: Buffer;
  endOfStream?: boolean;
}

export interface ProcessingRequest {
  requestHeaders?: HttpHeaders;
  responseHeaders?: HttpHeaders;
  requestBody?: HttpBody;
  responseBody?: HttpBody;
  requestTrailers?: { trailers?: HeaderMap };
  responseTrailers?: { trailers?: HeaderMap };
  metadataContext?: { filterMetadata?: Record<string, Struct | undefined> };
  attributes?: Record<string, Struct | undefined>;
}

export interface HeaderMutation {
  setHeaders?: HeaderValueOption[];
  removeHeaders?: string[];
}

export interface PartResponse {
  response?: { headerMutation?: HeaderMutation; bodyMutation?: { body: Buffer } | { clearBody: true } };
}

export interface ImmediateResponse {
  status: { code: number };
  headers?: HeaderMutation;
  body?: Buffer;
  details?: string;
}

/** Envoy merges an override with the filter's own mode, so every field is given. */
export interface ProcessingMode {
  requestHeaderMode: ValueOf<typeof HEADER_MODE>;
  responseHeaderMode: ValueOf<typeof HEADER_MODE>;
  requestBodyMode: ValueOf<typeof BODY_MODE>;
  responseBodyMode: ValueOf<typeof BODY_MODE>;
  requestTrailerMode: ValueOf<typeof HEADER_MODE>;
  responseTrailerMode: ValueOf<typeof HEADER_MODE>;
}

export interface ProcessingResponse {
  requestHeaders?: PartResponse;
  responseHeaders?: PartResponse;
  requestBody?: PartResponse;
  responseBody?: PartResponse;
  requestTrailers?: { headerMutation?: HeaderMutation };
  responseTrailers?: { headerMutation?: HeaderMutation };
  immediateResponse?: ImmediateResponse;
  dynamicMetadata?: Struct;
  modeOverride?: ProcessingMode;
  overrideMessageTimeout?: { seconds?: number; nanos?: number };
}

export interface HealthCheckResponse {
  status: ValueOf<typeof SERVING_STATUS>;
}
