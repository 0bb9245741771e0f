import type { JSX } from 'preact';
import { describeTerms } from '../../protocol/display.ts';
import type { ChangeDocument } from '../../protocol/operator.ts';
import { linkTo } from '../route.ts';
import { Text, When } from './panel.tsx';
import { type Column, Table } from './table.tsx';

export function ContractLink({ id }: { id: string }): JSX.Element {
  // The first half of an id is the same for all contracts of a tenant.
  return (
    <a href={linkTo(`contracts/${id}`)} title={id}>
      <code>…{id.slice(-8)}</code>
    </a>
  );
}

const SUBJECT: Column<ChangeDocument> = {
  title: 'Of',
  cell: ({ contract, name }) => (contract ? <ContractLink id={contract} /> : <Text of={name} />),
};

const COLUMNS: Column<ChangeDocument>[] = [
  { title: 'When', cell: ({ time }) => <When time={time} /> },
  { title: 'Change', cell: ({ event }) => event.replace('contract_', '').replace('_', ' ') },
  SUBJECT,
  { title: 'By', cell: ({ actor }) => <Text of={actor} /> },
  {
    title: 'Reason',
    kind: 'wide',
    cell: (change) => (
      <div class="prose">
        <Text of={change.reason} />
        <div class="muted">
          <Text of={describeTerms(change)} />
        </div>
      </div>
    ),
  },
];

export function History({ changes, ofOne }: { changes?: readonly ChangeDocument[]; ofOne?: boolean }): JSX.Element {
  const columns = COLUMNS.filter((column) => !ofOne || column !== SUBJECT);
  return <Table columns={columns} rows={changes} keyOf={(change) => JSON.stringify(change)} empty="No changes yet." />;
}
