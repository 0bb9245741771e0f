import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ContractPage } from '../../protocol/operator.ts';
import type { Query } from '../../protocol/operator-client.ts';
import { usePolled } from '../session.ts';
import { ContractTable } from './contract-table.tsx';
import { Problem } from './panel.tsx';

/** The contracts that match, newest first, a page at a time. Give it a new `key` with a new query. */
export function ContractList({ query, empty }: { query: Query; empty: string }): JSX.Element {
  const [cursors, setCursors] = useState<readonly string[]>([]);
  const { data, error } = usePolled<ContractPage>('v1/contracts', { limit: 25, ...query, cursor: cursors.at(-1) });
  const next = data?.next;
  // A long search can answer with a page that has no match yet.
  const isSearching = data?.contracts.length === 0 && next !== undefined;
  useEffect(() => {
    if (isSearching) setCursors((earlier) => [...earlier.slice(0, -1), next]);
  }, [isSearching, next]);

  const rows = isSearching ? undefined : data?.contracts.map((contract) => ({ contract }));
  return (
    <>
      <Problem message={error} />
      <ContractTable rows={rows} empty={empty} />
      {(next || cursors.length > 0) && (
        <div class="buttons">
          <button type="button" disabled={cursors.length === 0} onClick={() => setCursors(cursors.slice(0, -1))}>
            Newer
          </button>
          <button
            type="button"
            disabled={!next || next === cursors.at(-1)}
            onClick={() => next && setCursors([...cursors, next])}
          >
            Older
          </button>
        </div>
      )}
    </>
  );
}
