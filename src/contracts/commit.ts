// An operator's change is acknowledged only once it would survive a failover, and has its event whenever Redis made it.
import { setTimeout as sleep } from 'node:timers/promises';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { COMMAND_TIMEOUT_MS } from '../redis/connection.ts';
import { uniqueId } from '../redis/ids.ts';
import { NotReplicatedError } from '../redis/replication.ts';
import type { Script } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';

const LOOK_EVERY_MS = 500;
const LOOK_FOR_MS = 3600_000;
/** Room for the difference between Redis's clock and our idea of it. */
const SKEW_MS = 5000;

const UNCONFIRMED = refuse(
  'unavailable',
  'The change is in force, but too few Redis replicas have confirmed it, so a failover could undo it. Make it again.',
);

export interface Commit<Result> {
  /** It runs once, and passes `input.call` to appendAudit if and only if it changes something. */
  readonly script: Script;
  readonly tag: string;
  readonly keys: string[];
  readonly input: object;
  /** The key of the audit stream that it writes. */
  readonly stream: string;
  /** A refusal, or a result whose `changed` is false, says that the script changed nothing. */
  read(reply: string): Result | Refusal;
  /** Records the event. It is called at most once, and perhaps long after the commit has rejected. */
  tell(): void;
}

export async function commit<Result extends object>(store: Store, change: Commit<Result>): Promise<Result | Refusal> {
  const { script, tag, keys, input, read, tell } = change;
  const [call, sentAt] = [uniqueId(), store.now(tag)];
  let isConfirmed = true;
  const reply = await store
    .run(script, keys, [JSON.stringify({ ...input, call })], { durable: true })
    .catch((error: unknown) => {
      isConfirmed = false;
      if (error instanceof NotReplicatedError) return error.result;
      void isAudited(store, change.stream, call, sentAt).then((wasMade) => wasMade && tell());
      throw error;
    });
  const result = read(reply.toString());
  if (isRefusal(result)) return result;
  if (!('changed' in result) || result.changed) tell();
  return isConfirmed ? result : UNCONFIRMED;
}

/** Whether a call that got no answer was made. It waits for Redis to come back. */
async function isAudited(store: Store, stream: string, call: string, sentAt: number): Promise<boolean> {
  const startedAt = performance.now();
  const [from, to] = [Math.floor(sentAt - SKEW_MS), Math.ceil(sentAt + COMMAND_TIMEOUT_MS + SKEW_MS)];
  for (let waitedMs = 0; waitedMs < LOOK_FOR_MS; waitedMs = performance.now() - startedAt) {
    const entries = await store.client.xrange(stream, from, to).catch(() => undefined);
    if (entries?.some(([, fields]) => fields.includes(call))) return true;
    // Until its deadline the script may still arrive.
    if (entries && waitedMs > COMMAND_TIMEOUT_MS) break;
    await sleep(LOOK_EVERY_MS, undefined, { ref: false });
  }
  return false;
}
