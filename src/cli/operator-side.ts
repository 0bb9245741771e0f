import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import type { Oversight } from '../contracts/service.ts';
import { createOperatorApi } from '../http/operator/api.ts';
import { Operators } from '../http/operator/sign-in.ts';
import type { Custody } from '../idempotency/custody.ts';
import { Notifier } from '../oversight/notifier.ts';
import { Views } from '../oversight/views.ts';
import type { PolicySource } from '../policy/model.ts';
import type { Store } from '../redis/store.ts';
import type { EventSink } from '../telemetry/event.ts';
import type { OperatorFlags } from './operator-options.ts';
import { readOperatorSettings } from './operator-settings.ts';

interface Foundations {
  readonly store: Store;
  readonly oversight: Oversight;
  readonly custody: Custody;
  readonly policy: PolicySource;
  readonly log: Logger;
  readonly registry: Registry;
}

export interface OperatorSide {
  /** Not yet listening. */
  readonly api: FastifyInstance;
  /** Must be given every event of this replica. */
  readonly sink: EventSink;
  /** Closes the API too. It still needs the store. */
  close(): Promise<void>;
}

/** Wires all of a replica that serves operators. */
export async function openOperatorSide(flags: OperatorFlags, foundations: Foundations): Promise<OperatorSide> {
  const { store, oversight, custody, policy, log, registry } = foundations;
  const { tokens, provider, webhook } = readOperatorSettings(flags);
  const operators = new Operators(tokens, provider, log);
  await operators.ready();
  const views = new Views(store, oversight, policy, log);
  const notifier = webhook && new Notifier(webhook, store, oversight, log, registry);
  const api = createOperatorApi({ oversight, custody, views, operators, policy, log });
  return {
    api,
    sink: views,
    async close(): Promise<void> {
      await Promise.all([api.close(), views.close(), notifier?.close()]);
      operators.close();
    },
  };
}
