// An OTLP/HTTP collector on loopback, which keeps the spans that it is sent.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import protobuf from 'protobufjs';
import { freePort } from '../support/index.ts';

const Export = protobuf
  .parse(`syntax = "proto3";
    message Export { repeated ResourceSpans resource_spans = 1; }
    message ResourceSpans { Resource resource = 1; repeated ScopeSpans scope_spans = 2; }
    message Resource { repeated Attribute attributes = 1; }
    message ScopeSpans { repeated Span spans = 2; }
    message Span {
      bytes trace_id = 1; bytes span_id = 2; bytes parent_span_id = 4; string name = 5;
      repeated Attribute attributes = 9; repeated Event events = 11;
    }
    message Event { string name = 2; repeated Attribute attributes = 3; }
    message Attribute { string key = 1; Value value = 2; }
    message Value { oneof value { string text = 1; bool flag = 2; int32 number = 3; } }`)
  .root.lookupType('Export');

const hex = (bytes) => Buffer.from(bytes).toString('hex');
const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, value[value.value]]));

export async function startCollector() {
  const spans: any[] = [];
  const server = createServer(async (request, response) => {
    for (const { resource, scopeSpans } of (Export.decode(await buffer(request)) as any).resourceSpans) {
      for (const span of scopeSpans.flatMap((scope) => scope.spans)) {
        spans.push({
          name: span.name,
          trace: hex(span.traceId),
          id: hex(span.spanId),
          parent: hex(span.parentSpanId),
          service: plain(resource.attributes)['service.name'],
          resource: plain(resource.attributes),
          attributes: plain(span.attributes),
          events: span.events.map(({ name, attributes }) => ({ name, ...plain(attributes) })),
        });
      }
    }
    response.end();
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${port}`,
    spans,
    stop() {
      server.close().closeAllConnections();
    },
  };
}
