// A span for each of Envoy's calls. With traces off the server does not have this interceptor.

import { type Metadata, ServerInterceptingCall, type ServerInterceptor } from '@grpc/grpc-js';
import type { Span } from '@opentelemetry/api';
import type { Traces } from '../telemetry/traces.ts';
import { joinHeaders, readHeaders } from './headers.ts';
import type { CheckRequest, ProcessingRequest } from './messages.ts';

/** A Check, or the first message of a stream. */
type Opening = CheckRequest & ProcessingRequest;

function headersOf({ attributes, requestHeaders }: Opening): Record<string, string | undefined> {
  const http = attributes?.request?.http;
  return http ? (http.headers ?? joinHeaders(http.headerMap)) : readHeaders(requestHeaders?.headers);
}

export function spansOf(traces: Traces): ServerInterceptor {
  return ({ path }, call) => {
    if (path.startsWith('/grpc.health.')) return new ServerInterceptingCall(call);
    let metadata: Metadata;
    let span: Span | undefined;
    let unfollow: (() => void) | undefined;

    function begin(message: Opening): Span {
      const headers = headersOf(message);
      // An Envoy that does not trace still passes on the context of a client that does.
      const parent = metadata.get('traceparent').length > 0 ? metadata.getMap() : headers;
      const id = headers['x-request-id'];
      const started = traces.start(path.slice(1), parent, { 'rpc.system': 'grpc', 'admitd.request_id': id });
      if (id && started.isRecording()) unfollow = traces.follow(id, started);
      return started;
    }

    return new ServerInterceptingCall(call, {
      start: (next) =>
        next({
          onReceiveMetadata(received, pass) {
            metadata = received;
            pass(received);
          },
          onReceiveMessage(message: Opening, pass) {
            span ??= begin(message);
            pass(message);
          },
          // Called when the call is over, however it ended.
          onCancel() {
            unfollow?.();
            span?.end();
          },
        }),
    });
  };
}
