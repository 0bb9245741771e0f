// OpenTelemetry spans, set up by the standard OTEL_* variables. The SDK is loaded only once they ask for traces.
import type { Attributes, Span } from '@opentelemetry/api';
import type { Logger } from 'pino';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from './event.ts';

/** W3C Trace Context, as headers or gRPC metadata carry it. */
export type TraceParent = Readonly<Record<string, unknown>>;

export type StartSpan = (name: string, parent: TraceParent, attributes?: Attributes) => Span;

const setting = (name: string): string | undefined => process.env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;

/** An endpoint turns traces on. So does naming the exporter, for a collector at the default address. */
function isWanted(): boolean {
  const exporter = setting('TRACES_EXPORTER');
  if (setting('SDK_DISABLED') === 'true' || exporter === 'none') return false;
  if (exporter && exporter !== 'otlp') throw new Error('OTEL_TRACES_EXPORTER must be otlp or none');
  return Boolean(exporter ?? setting('EXPORTER_OTLP_TRACES_ENDPOINT') ?? setting('EXPORTER_OTLP_ENDPOINT'));
}

export async function openTraces(log: Logger): Promise<Traces | undefined> {
  if (!isWanted()) return undefined;
  const { startSdk } = await import('./trace-sdk.ts');
  const protocol = setting('EXPORTER_OTLP_TRACES_PROTOCOL') ?? setting('EXPORTER_OTLP_PROTOCOL') ?? 'http/protobuf';
  const { start, close } = await startSdk(protocol, log);
  return new Traces(start, close);
}

/** Writes a request's events onto its open span, so that the code that decides knows nothing of traces. */
export class Traces implements EventSink {
  readonly start: StartSpan;
  /** Sends the spans that are waiting. */
  readonly close: () => Promise<void>;
  readonly #byRequestId = new Map<string, Span>();

  constructor(start: StartSpan, close: () => Promise<void>) {
    this.start = start;
    this.close = close;
  }

  /** The span gets the request's events until the function that this returns is called. */
  follow(requestId: string, span: Span): () => void {
    this.#byRequestId.set(requestId, span);
    return () => {
      if (this.#byRequestId.get(requestId) === span) this.#byRequestId.delete(requestId);
    };
  }

  decision(verdict: Verdict, reason: string, facts: RequestFacts): void {
    this.#byRequestId.get(facts.request_id)?.setAttributes({
      'admitd.decision': verdict,
      'admitd.reason': reason,
      'admitd.tenant': facts.tenant,
      'admitd.workload': facts.workload,
      'admitd.contract': facts.contract,
      'admitd.offer': facts.offer,
      'admitd.class': facts.class,
      'admitd.tool': facts.tool,
      'admitd.shadow': facts.shadow,
      'http.request.method': facts.method,
      'url.path': facts.path,
    });
  }

  change({ event, reason, request_id }: ChangeEvent): void {
    this.#byRequestId.get(request_id as string)?.addEvent(event, { 'admitd.reason': reason });
  }
}
