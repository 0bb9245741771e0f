import type { Logger } from 'pino';
import { Counter, Histogram, type Registry } from 'prom-client';
import { REASONS, type Refusal } from '../protocol/reasons.ts';
import type { ChangeEvent, EventSink, RequestFacts, Verdict } from './event.ts';

const FAULT_LOG_INTERVAL_MS = 1000;

/** Counts what happens, and hands each event to every sink. No metric has a label that a client can choose. */
export class Recorder {
  readonly #sinks: EventSink[] = [];
  readonly #log: Logger;
  readonly #decisions: Counter<'decision' | 'reason' | 'class' | 'offer' | 'mode'>;
  readonly #changes: Counter<'event'>;
  readonly #latency: Histogram;
  #faultLoggedAt = Number.NEGATIVE_INFINITY;

  constructor(log: Logger, registry: Registry) {
    this.#log = log;
    this.#decisions = new Counter({
      name: 'admitd_decisions_total',
      help: 'Requests decided',
      labelNames: ['decision', 'reason', 'class', 'offer', 'mode'],
      registers: [registry],
    });
    this.#changes = new Counter({
      name: 'admitd_changes_total',
      help: 'Events other than decisions, such as contract_revoked and request_cut',
      labelNames: ['event'],
      registers: [registry],
    });
    // Prometheus sees no increase in a series that begins at 1, and an alert must see the first of these.
    this.#changes.inc({ event: 'idempotency_unknown' }, 0);
    this.#latency = new Histogram({
      name: 'admitd_decision_duration_seconds',
      help: 'Time to decide a request, with any wait for a slot',
      buckets: [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1],
      registers: [registry],
    });
  }

  also(sink: EventSink): void {
    this.#sinks.push(sink);
  }

  allowed(reason: string, facts: RequestFacts): void {
    this.#decided('allow', reason, facts);
  }

  refused({ refused }: Refusal, facts: RequestFacts): void {
    this.#decided(REASONS[refused].status === 429 ? 'throttle' : 'deny', refused, facts);
  }

  /** For a pass that is not worth an event. */
  count(reason: string, facts: RequestFacts, decision: Verdict = 'allow'): void {
    const mode = facts.shadow ? 'shadow' : 'enforce';
    this.#decisions.inc({ decision, reason, class: facts.class ?? '', offer: facts.offer ?? '', mode });
  }

  change(event: ChangeEvent): void {
    this.#changes.inc({ event: event.event });
    for (const sink of this.#sinks) sink.change(event);
  }

  took(durationMs: number): void {
    this.#latency.observe(durationMs / 1000);
  }

  /** An outage fails every request, so its cause is logged only now and then. */
  fault(error: unknown): void {
    const now = performance.now();
    if (now - this.#faultLoggedAt < FAULT_LOG_INTERVAL_MS) return;
    this.#faultLoggedAt = now;
    this.#log.error(
      { cause: error instanceof Error ? error.message : String(error) },
      'a request could not be decided',
    );
  }

  #decided(decision: Verdict, reason: string, facts: RequestFacts): void {
    this.count(reason, facts, decision);
    for (const sink of this.#sinks) sink.decision(decision, reason, facts);
  }
}
