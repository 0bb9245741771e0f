// Judges a history by the promises. What reached the origin is taken from the origin's own record alone.
import { type Ask, type Execution, type Fault, type History, overlap, type Span, type Workload } from './history.ts';

/** The origin hears of a reset after the slot is free, on another socket than the next request's. */
const RESET_NOTICE_MS = 250;
const CUT_WITHIN_MS = 5000;
/** Events are written in batches, and a killed replica takes its last one with it. */
const UNWRITTEN_MS = 500;

const groupBy = <T, K>(items: Iterable<T>, keyOf: (item: T) => K) => {
  const groups = new Map<K, T[]>();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
};

/** From the first sending to the arrival at the origin: the decision lies somewhere in between. */
const deciding = (ask: Ask, execution: Execution): Span => ({ from: ask.attempts[0].from, to: execution.from });

/** Whether a failover may have forgotten this request's charge and slot. A keyed write's are durable. */
export const isForgettable = (faults: Fault[], ask: Ask, execution: Execution) =>
  ask.kind !== 'keyed' &&
  faults.some(
    ({ unreplicated: lost }) => lost?.orgs.includes(ask.workload.org) && overlap(lost, deciding(ask, execution)),
  );

const isDisturbed = (faults: Fault[], span: Span) => faults.some((fault) => fault.disruptive && overlap(fault, span));

function* onlyDecided({ path, kind, attempts, executions }: Ask) {
  if (kind === 'forbidden' && executions.length > 0) yield `P1: ${path} was forbidden, and reached the origin`;
  for (const { contract } of executions) {
    if (contract !== attempts[0].contract) yield `P1: ${path} reached the origin under the contract ${contract}`;
  }
}

function* withinAllowance(workload: Workload, asks: Ask[], faults: Fault[]) {
  const ran = asks.flatMap((ask) => ask.executions.map((execution) => ({ ask, execution })));
  const counted = ran.filter(({ ask, execution }) => !isForgettable(faults, ask, execution));
  const writes = counted.filter(({ ask }) => ask.kind === 'write' || ask.kind === 'keyed');
  for (const [unit, spent] of Object.entries({ requests: counted, mutations: writes })) {
    const allowed = workload.budget[unit];
    if (spent.length <= allowed) continue;
    const contracts = [...groupBy(spent, ({ execution }) => execution.contract).values()];
    // If no contract is over by itself, then having several is what gained it.
    const promise = contracts.every(({ length }) => length <= allowed) ? 'P2, P5' : 'P2';
    yield `${promise}: ${workload.name} ran ${spent.length} ${unit} of ${allowed}, on ${contracts.length} contracts`;
  }
  if (isExact(workload, faults) && ran.length < workload.budget.requests) {
    yield `P2: ${workload.name} was exhausted after ${ran.length} requests, with no fault`;
  }
}

export const isExact = (workload: Workload, faults: Fault[]) =>
  workload.plan === 'exact' && workload.exhausted && !isDisturbed(faults, workload);

function* withinCap(workload: Workload, asks: Ask[], faults: Fault[]) {
  const steps = asks.flatMap((ask) =>
    ask.executions.flatMap((execution) => {
      const to = execution.interrupted ? execution.to - RESET_NOTICE_MS : execution.to;
      // A keyed write's slot is taken before its claim, so the claim's WAIT covers that too.
      if (to <= execution.from || isForgettable(faults, ask, execution)) return [];
      return [
        { at: execution.from, change: 1 },
        { at: to, change: -1 },
      ];
    }),
  );
  let [open, peak] = [0, 0];
  for (const { change } of steps.sort((a, b) => a.at - b.at)) {
    open += change;
    peak = Math.max(peak, open);
  }
  if (peak > workload.budget.in_flight) yield `P3: ${workload.name} had ${peak} requests open`;
}

function* served({ path, workload, attempts: [attempt] }: Ask, faults: Fault[]) {
  if (workload.plan !== 'steady' || attempt.outcome === 200 || isDisturbed(faults, attempt)) return;
  const during = faults.find((fault) => overlap(fault, attempt))?.name ?? 'no fault';
  yield `${attempt.outcome === 'in_flight_exceeded' ? 'P3' : 'service'}: ${path} got ${attempt.outcome} during ${during}`;
}

function* stopped({ path, kind, workload: { stoppedAt }, attempts, executions }: Ask) {
  if (stoppedAt === undefined) return;
  for (const { from, to } of executions) {
    const sentAt = attempts.findLast((attempt) => attempt.from <= from)!.from;
    // An earlier attempt at a keyed write may be the one that arrived.
    if ((kind === 'keyed' ? attempts[0].from : sentAt) > stoppedAt) {
      yield `P4: ${path} was sent after its contract had stopped, and reached the origin`;
    } else if (to > stoppedAt + CUT_WITHIN_MS) {
      yield `P4: ${path} was open ${Math.round(to - stoppedAt)} ms after its contract had stopped`;
    }
  }
}

function* atMostOnce({ path, kind, attempts, executions }: Ask, faults: Fault[]) {
  if (executions.length > 1) yield `${kind === 'keyed' ? 'P6' : 'P1'}: ${path} ran ${executions.length} times`;
  if (kind !== 'keyed') return;
  const answers = new Set(attempts.filter(({ outcome }) => outcome === 200).map(({ text }) => text));
  if (answers.size > executions.length) yield `P6: ${path} had ${answers.size} answers from ${executions.length} runs`;
  const life = { from: attempts[0].from, to: attempts.at(-1)!.to };
  const lost = attempts.find(({ outcome }) => /^idempotency_(?!in_progress)/.test(`${outcome}`));
  if (lost && !isDisturbed(faults, life)) yield `P6: a retry of ${path} got ${lost.outcome}, with no fault`;
}

function* reported({ path, kind, attempts, executions }: Ask, events: any[], faults: Fault[]) {
  const decisions = events.filter(({ event }) => event === 'decision');
  const life = { from: attempts[0].from, to: Math.max(attempts.at(-1)!.to, executions[0]?.from ?? 0) + UNWRITTEN_MS };
  if (decisions.length > attempts.length)
    yield `P7: ${path} has ${decisions.length} events for ${attempts.length} tries`;
  for (const { workload, contract, class: operation, reason } of kind === 'forbidden' ? [] : decisions) {
    if (!workload || contract !== attempts[0].contract || !operation || !reason)
      yield `P7: an event of ${path} lacks a name: ${JSON.stringify({ workload, contract, operation, reason })}`;
  }
  if (faults.some((fault) => fault.crash && overlap(fault, life))) return;

  // Envoy says `unavailable` too, when it could not ask.
  const refusals = attempts.map(({ outcome }) => `${outcome}`).filter((outcome) => outcome.includes('_'));
  for (const [reason, { length }] of groupBy([...refusals, ...executions.map(() => 'within_contract')], String)) {
    // A request that is cut before its response has begun gets the reason, and has it in a `request_cut`.
    const found = events.filter((event) => event.reason === reason).length;
    if (found < length) yield `P7: ${path} has ${found} of ${length} events for ${reason}`;
  }
}

function* revocationReported({ name, revocation, stoppedAt }: Workload, events: any[], faults: Fault[]) {
  if (!revocation || stoppedAt === undefined) return;
  const count = events.filter(({ contract }) => contract === revocation.contract).length;
  // A failover can undo a revocation that was never acknowledged, and a lost reply can hide one that happened.
  if (count !== 1 && !isDisturbed(faults, { from: revocation.askedAt, to: stoppedAt + UNWRITTEN_MS })) {
    yield `P7: the revocation of ${name} has ${count} events`;
  }
}

/** Every broken promise, as a line that starts with its name. */
export function violationsIn({ asks, faults, violations }: History, events: any[]): string[] {
  const sent = [...asks.values()].filter(({ attempts }) => attempts.length > 0);
  const eventsByPath = groupBy(events, ({ path }) => path);
  const revocations = events.filter(({ event }) => event === 'contract_revoked');
  return [
    ...violations,
    ...sent.flatMap((ask) => [
      ...onlyDecided(ask),
      ...served(ask, faults),
      ...stopped(ask),
      ...atMostOnce(ask, faults),
      ...reported(ask, eventsByPath.get(ask.path) ?? [], faults),
    ]),
    ...[...groupBy(sent, ({ workload }) => workload)].flatMap(([workload, own]) => [
      ...withinAllowance(workload, own, faults),
      ...withinCap(workload, own, faults),
      ...revocationReported(workload, revocations, faults),
    ]),
  ];
}
