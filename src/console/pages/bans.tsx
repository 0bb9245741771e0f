import type { JSX } from 'preact';
import type { BanDocument } from '../../protocol/operator.ts';
import { ActionButton } from '../parts/action.tsx';
import { banByName, lifting } from '../parts/changes.tsx';
import { Problem, Text, When } from '../parts/panel.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { usePolled } from '../session.ts';

const COLUMNS: Column<BanDocument>[] = [
  { title: 'Name', kind: 'wide', cell: ({ name }) => <Text of={name} /> },
  { title: 'Level', cell: ({ level }) => level },
  { title: 'Offer', cell: ({ offer }) => <Text of={offer ?? 'all'} /> },
  { title: 'Reason', kind: 'wide', cell: ({ reason }) => <Text of={reason} /> },
  { title: 'By', cell: ({ actor }) => <Text of={actor} /> },
  { title: 'Since', cell: ({ since }) => <When time={since} /> },
  { title: 'Ends', cell: ({ until }) => (until ? <When time={until} /> : 'when lifted') },
  { title: 'Actions', kind: 'actions', cell: (ban) => <ActionButton action={lifting(ban)} /> },
];

const keyOf = ({ level, name, offer }: BanDocument): string => `${level} ${name} ${offer}`;

export function BansPage(): JSX.Element {
  const { data, error } = usePolled<{ bans: BanDocument[] }>('v1/bans', {}, 5000);
  return (
    <>
      <div class="heading">
        <h1>Bans</h1>
        <ActionButton action={banByName} />
      </div>
      <Problem message={error} />
      <section class="panel">
        <Table columns={COLUMNS} rows={data?.bans} keyOf={keyOf} empty="No ban is in force." />
      </section>
    </>
  );
}
