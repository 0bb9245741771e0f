import type { JSX } from 'preact';
import type { Contract } from '../../protocol/contract.ts';
import { isLive } from '../../protocol/display.ts';
import { ActionButton } from './action.tsx';
import { BudgetBar } from './bars.tsx';
import { approval, revocation } from './changes.tsx';
import { Identity, State } from './contract-cells.tsx';
import { Text, When } from './panel.tsx';
import { type Column, Table } from './table.tsx';

interface ContractTableProps<Row> {
  readonly rows?: readonly Row[];
  /** Columns that follow the first. */
  readonly extra?: readonly Column<Row>[];
  readonly empty: string;
}

function Remedy({ contract }: { contract: Contract }): JSX.Element | null {
  if (!isLive(contract)) return null;
  return <ActionButton action={contract.state === 'pending' ? approval(contract) : revocation(contract)} />;
}

export function ContractTable<Row extends { contract: Contract }>(props: ContractTableProps<Row>): JSX.Element {
  const columns: Column<Row>[] = [
    { title: 'Workload and purpose', kind: 'wide', cell: ({ contract }) => <Identity contract={contract} isLink /> },
    ...(props.extra ?? []),
    { title: 'Offer', cell: ({ contract }) => <Text of={contract.offer} /> },
    { title: 'State', cell: ({ contract }) => <State of={contract.state} /> },
    {
      title: 'Requests',
      cell: ({ contract }) => <BudgetBar left={contract.remaining.requests} of={contract.budget.requests} />,
    },
    { title: 'Expires', cell: ({ contract }) => isLive(contract) && <When time={contract.expires_at} /> },
    { title: 'Actions', kind: 'actions', cell: ({ contract }) => <Remedy contract={contract} /> },
  ];
  return <Table columns={columns} rows={props.rows} keyOf={({ contract }) => contract.id} empty={props.empty} />;
}
