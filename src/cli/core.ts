// Wires the rules and their foundations together. The ways in are wired by replica.ts.
import type { Logger } from 'pino';
import { Counter, Gauge, type Registry } from 'prom-client';
import { Bearers } from '../admission/bearers.ts';
import { Brake } from '../admission/brake.ts';
import { Decider } from '../admission/decider.ts';
import type { BodyStage } from '../admission/decision.ts';
import { Ledger } from '../admission/ledger.ts';
import { Slots } from '../admission/slots.ts';
import { Book } from '../contracts/book.ts';
import { Negotiator } from '../contracts/negotiator.ts';
import { Overseer } from '../contracts/overseer.ts';
import { sweepForever } from '../contracts/sweeper.ts';
import { Custody } from '../idempotency/custody.ts';
import { Entries } from '../idempotency/entries.ts';
import { Settler } from '../idempotency/settler.ts';
import { IdempotencyStage } from '../idempotency/stage.ts';
import { Proofs } from '../identity/dpop.ts';
import { Issuers } from '../identity/issuers.ts';
import { Seals } from '../identity/seal.ts';
import { loadSigningKeys } from '../identity/signing-keys.ts';
import { Tokens } from '../identity/tokens.ts';
import { McpStage } from '../mcp/stage.ts';
import { watchPolicy } from '../policy/watch.ts';
import { EventLog } from '../telemetry/event-log.ts';
import { Recorder } from '../telemetry/recorder.ts';
import { naming } from './flags.ts';
import { openStore } from './redis-options.ts';
import type { ServeFlags } from './serve.ts';

function openPolicy(
  { policy: file, wiring, local }: ServeFlags,
  log: Logger,
  registry: Registry,
): ReturnType<typeof watchPolicy> {
  const registers = [registry];
  const reloads = new Counter({
    name: 'admitd_policy_reloads_total',
    help: 'Attempts to reload the policy',
    labelNames: ['result'],
    registers,
  });
  const stale = new Gauge({
    name: 'admitd_policy_stale',
    help: '1 while the file is bad and the last good policy is in force',
    registers,
  });
  for (const result of ['loaded', 'refused']) reloads.inc({ result }, 0);
  return watchPolicy(file, {
    wiring,
    local,
    onReload(error) {
      reloads.inc({ result: error ? 'refused' : 'loaded' });
      stale.set(error ? 1 : 0);
      if (error) log.error({ cause: error.message }, 'keeping the last good policy');
      else log.info('policy reloaded');
    },
  });
}

export async function openCore(flags: ServeFlags, log: Logger, registry: Registry) {
  if (!flags.signingKeys) {
    throw new Error(
      'there is no default signing key: make one with "admitd keys generate", and pass its file as --signing-keys',
    );
  }
  const policy = openPolicy(flags, log, registry);
  const keys = await loadSigningKeys(flags.signingKeys, log);
  const issuers = new Issuers(policy, log);
  const [store, events] = await Promise.all([
    openStore(flags, log, registry),
    naming('--events', () => EventLog.open(flags.events || undefined, log, registry)),
    issuers.ready(),
  ]);

  const recorder = new Recorder(log, registry);
  recorder.also(events);
  const tokens = new Tokens(keys, policy);
  const proofs = new Proofs(store, policy);
  const bearers = new Bearers(tokens, keys, policy);
  const ledger = new Ledger(store, policy, registry);
  const slots = new Slots(store, ledger, registry);
  const seals = new Seals(keys);
  const settler = new Settler(recorder);
  const custody = new Custody(store, recorder);
  custody.report(policy, registry);
  const keyedWrites = new IdempotencyStage({ entries: new Entries(store, ledger), settler, policy, recorder }, issuers);
  const stages: BodyStage[] = [new McpStage(policy, ledger, recorder), keyedWrites];
  const takesSlots = flags.wiring !== 'authz';
  const brake = new Brake(registry);
  const decider = new Decider({ policy, bearers, proofs, seals, ledger, store, stages, recorder, brake, takesSlots });

  const book = new Book(store, policy);
  const negotiation = new Negotiator(book, store, policy, recorder);
  const oversight = new Overseer(book, store, policy, recorder);
  const stopping = new AbortController();
  void sweepForever({ book, store, policy, recorder, lapsed: ledger.lapsed }, stopping.signal);

  async function close(): Promise<void> {
    stopping.abort();
    await Promise.allSettled([ledger.settle(), events.close(), policy.close()]);
    for (const part of [slots, brake, bearers, issuers, keys, store]) part.close();
  }

  return {
    log,
    registry,
    policy,
    keys,
    issuers,
    tokens,
    proofs,
    store,
    recorder,
    slots,
    stages,
    seals,
    settler,
    custody,
    decider,
    negotiation,
    oversight,
    close,
  };
}
