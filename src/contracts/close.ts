import { isRefusal, type Refusal } from '../protocol/reasons.ts';
import { accountOf, tagOf } from '../redis/ids.ts';
import { loadScript } from '../redis/script.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import type { Book } from './book.ts';
import { type ContractRecord, eventNames, type View } from './records.ts';
import { type Author, SELF } from './service.ts';

const CLOSE = loadScript('./close.lua', import.meta.url);

interface Closed {
  readonly changed: boolean;
  readonly view: View;
}

/** Ends, denies or revokes a contract. `ban` is what revoking a root imposes. */
export async function closeContract(
  book: Book,
  recorder: Recorder,
  record: ContractRecord,
  state: 'ended' | 'denied' | 'revoked',
  author: Author,
  ban?: { readonly ban: string; readonly banMs: number },
): Promise<View | Refusal> {
  const id = record.contract;
  const change = { event: `contract_${state}`, ...author };
  const input = {
    id: accountOf(id),
    state,
    change: JSON.stringify({ ...change, contract: id }),
    bySelf: author.actor === SELF,
    ...ban,
  };
  const tell = (): void => recorder.change({ ...change, ...eventNames(record) });
  const byHolder = state === 'ended';
  const closed = await (byHolder
    ? book.attempt<Closed>(CLOSE, tagOf(id), input)
    : book.commit<Closed>(CLOSE, tagOf(id), input, tell));
  if (isRefusal(closed)) return closed;
  if (byHolder && closed.changed) tell();
  return closed.view;
}
