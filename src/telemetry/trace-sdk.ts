// Everything that loads OpenTelemetry's SDK. It reads the other OTEL_* variables itself.
import { defaultTextMapGetter, ROOT_CONTEXT, SpanKind } from '@opentelemetry/api';
import { setGlobalErrorHandler, W3CTraceContextPropagator } from '@opentelemetry/core';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import type { Logger } from 'pino';
import type { StartSpan } from './traces.ts';

const EXPORTERS = new Map<string, () => Promise<{ OTLPTraceExporter: new () => SpanExporter }>>([
  ['http/protobuf', () => import('@opentelemetry/exporter-trace-otlp-proto')],
  ['http/json', () => import('@opentelemetry/exporter-trace-otlp-http')],
  ['grpc', () => import('@opentelemetry/exporter-trace-otlp-grpc')],
]);

export async function startSdk(protocol: string, log: Logger): Promise<{ start: StartSpan; close(): Promise<void> }> {
  const load = EXPORTERS.get(protocol);
  if (!load) throw new Error(`OTEL_EXPORTER_OTLP_PROTOCOL must be one of ${[...EXPORTERS.keys()].join(', ')}`);
  const { OTLPTraceExporter } = await load();
  const warn = (error: unknown): void => log.warn({ cause: String(error) }, 'spans could not be exported');
  setGlobalErrorHandler(warn);
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'admitd' }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
  });
  const tracer = provider.getTracer('admitd');
  const propagator = new W3CTraceContextPropagator();
  return {
    start(name, parent, attributes) {
      const context = propagator.extract(ROOT_CONTEXT, parent, defaultTextMapGetter);
      return tracer.startSpan(name, { kind: SpanKind.SERVER, attributes }, context);
    },
    close: () => provider.shutdown().catch(warn),
  };
}
