import type { JSX } from 'preact';
import type { UnknownKey } from '../../protocol/operator.ts';
import { type Action, ActionButton } from '../parts/action.tsx';
import { ContractLink } from '../parts/history.tsx';
import { Problem, Text, When } from '../parts/panel.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { usePolled } from '../session.ts';

function Write({ of: { method, host, path, key } }: { of: UnknownKey }): JSX.Element {
  return (
    <>
      <div class="line">
        <Text of={`${method} ${host}${path}`} />
      </div>
      <div class="line muted">
        key <Text of={key} />
      </div>
    </>
  );
}

const release = (entry: UnknownKey): Action => ({
  verb: 'Release',
  title: 'Release this key',
  role: 'admin',
  tone: 'danger',
  target: <Write of={entry} />,
  effect: 'The next request with this key will run. Do this only if the origin shows that the first one did not.',
  done: 'Released the key.',
  run: (api, { reason }) => api.send('POST', `v1/idempotency/unknown/${entry.id}/release`, { reason }),
});

const COLUMNS: Column<UnknownKey>[] = [
  { title: 'Write', kind: 'wide', cell: (entry) => <Write of={entry} /> },
  { title: 'Workload', kind: 'wide', cell: ({ workload = 'anonymous' }) => <Text of={workload} /> },
  { title: 'Contract', cell: ({ contract }) => contract && <ContractLink id={contract} /> },
  { title: 'Request id', kind: 'wide', cell: ({ request_id }) => <Text of={request_id} /> },
  { title: 'Started', cell: ({ started_at }) => <When time={started_at} /> },
  { title: 'Forgotten', cell: ({ expires_at }) => <When time={expires_at} /> },
  { title: 'Actions', kind: 'actions', cell: (entry) => <ActionButton action={release(entry)} /> },
];

export function KeysPage(): JSX.Element {
  const { data, error } = usePolled<{ keys: UnknownKey[] }>('v1/idempotency/unknown', {}, 5000);
  return (
    <>
      <div>
        <h1>Unknown outcomes</h1>
        <p class="muted">These keyed writes may have run, but no answer came. Their retries are refused.</p>
      </div>
      <Problem message={error} />
      <section class="panel">
        <Table
          columns={COLUMNS}
          rows={data?.keys}
          keyOf={({ id }) => id}
          empty="Every keyed write has a known outcome."
        />
      </section>
    </>
  );
}
