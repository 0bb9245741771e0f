import { isRefusal, type Refusal } from '../protocol/reasons.ts';
import { accountOf, tagOf } from '../redis/ids.ts';
import { loadScript } from '../redis/script.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import type { Book } from './book.ts';
import { eventNames, type View } from './records.ts';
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
  id: string,
  state: 'ended' | 'denied' | 'revoked',
  author: Author,
  ban?: { readonly ban: string; readonly banMs: number },
): Promise<View | Refusal> {
  const change = { event: `contract_${state}`, ...author };
  const byOperator = state !== 'ended';
  const input = {
    id: accountOf(id),
    state,
    change: JSON.stringify({ ...change, contract: id }),
    audited: byOperator,
    bySelf: author.actor === SELF,
    ...ban,
  };
  const finish = ({ changed, view }: Closed): View => {
    if (changed) recorder.change({ ...change, ...eventNames(view.record) });
    return view;
  };
  if (byOperator) return book.commit(CLOSE, tagOf(id), input, finish);
  const result = await book.attempt<Closed>(CLOSE, tagOf(id), input);
  return isRefusal(result) ? result : finish(result);
}
