import type { JSX } from 'preact';
import type { Contract } from '../../protocol/contract.ts';
import { describeBudget } from '../../protocol/display.ts';
import type { ContractPage } from '../../protocol/operator.ts';
import { ActionButton } from '../parts/action.tsx';
import { approval, denial } from '../parts/changes.tsx';
import { Identity, Scope } from '../parts/contract-cells.tsx';
import { Problem, Text, When } from '../parts/panel.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { linkTo } from '../route.ts';
import { usePolled } from '../session.ts';

const COLUMNS: Column<Contract>[] = [
  {
    title: 'Workload and purpose',
    kind: 'wide',
    // An approver must see all of a purpose, not its harmless beginning.
    cell: (contract) => (
      <div class="prose">
        <Identity contract={contract} isLink />
      </div>
    ),
  },
  { title: 'Offer', cell: ({ offer }) => <Text of={offer} /> },
  {
    title: 'Asks for',
    kind: 'wide',
    cell: (contract) => (
      <div class="prose">
        {describeBudget(contract)}
        <Scope contract={contract} />
      </div>
    ),
  },
  { title: 'Asked', cell: ({ created_at }) => <When time={created_at} /> },
  { title: 'Lapses', cell: ({ expires_at }) => <When time={expires_at} /> },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (contract) => (
      <>
        <ActionButton action={approval(contract)} /> <ActionButton action={denial(contract)} />
      </>
    ),
  },
];

export function ApprovalsPage(): JSX.Element {
  const { data, error } = usePolled<ContractPage>('v1/contracts', { state: 'pending', limit: 100 });
  return (
    <>
      <h1>Approvals</h1>
      <Problem message={error} />
      <section class="panel">
        <Table columns={COLUMNS} rows={data?.contracts} keyOf={({ id }) => id} empty="Nobody is waiting." />
        {data?.next && <a href={linkTo('contracts', { state: 'pending' })}>Search all that are waiting</a>}
      </section>
    </>
  );
}
