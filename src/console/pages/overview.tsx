import type { JSX } from 'preact';
import { busiest, formatCount, formatPerSecond, ratesOf } from '../../protocol/display.ts';
import type { UsageDocument } from '../../protocol/operator.ts';
import { WINDOWS } from '../../protocol/oversight.ts';
import { ActionButton } from '../parts/action.tsx';
import { Reasons } from '../parts/bars.tsx';
import { banAround } from '../parts/changes.tsx';
import { Chart } from '../parts/chart.tsx';
import { ContractList } from '../parts/contract-list.tsx';
import { ContractTable } from '../parts/contract-table.tsx';
import { Panel, Problem, Tabs, Text } from '../parts/panel.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { linkTo, type Route } from '../route.ts';
import { usePolled } from '../session.ts';

const ROWS = 10;
const RANKINGS = { busiest: 'Busiest', spenders: 'Top spenders', offenders: 'Top offenders', workloads: 'Workloads' };

const COUNTS: Column<{ allowed: number; refused: number }>[] = [
  { title: 'Allowed', kind: 'number', cell: ({ allowed }) => formatCount(allowed) },
  {
    title: 'Refused',
    kind: 'number',
    cell: ({ allowed, refused }) => (
      <span class={refused > allowed ? 'alarm' : refused > 0 ? '' : 'muted'}>{formatCount(refused)}</span>
    ),
  },
];

const BY_WORKLOAD: Column<UsageDocument['workloads'][number]>[] = [
  {
    title: 'Workload, with all its contracts and children',
    kind: 'wide',
    cell: ({ workload }) => (
      <a href={linkTo('contracts', { workload })}>
        <Text of={workload} />
      </a>
    ),
  },
  ...COUNTS,
  { title: 'Actions', kind: 'actions', cell: ({ workload }) => <ActionButton action={banAround(workload)} /> },
];

function Ranking({ by, usage }: { by: string; usage?: UsageDocument }): JSX.Element {
  const empty = 'No requests under a contract in this time.';
  if (by === 'workloads') {
    return <Table columns={BY_WORKLOAD} rows={usage?.workloads} keyOf={({ workload }) => workload} empty={empty} />;
  }
  const rows = usage && (by === 'spenders' || by === 'offenders' ? usage[by] : busiest(usage).slice(0, ROWS));
  return <ContractTable rows={rows} extra={COUNTS} empty={by === 'offenders' ? 'No contract was refused.' : empty} />;
}

function Figures({ usage }: { usage: UsageDocument }): JSX.Element {
  const latest = ratesOf(usage).at(-1);
  return (
    <dl class="figures">
      {(['allowed', 'refused'] as const).map((kind) => (
        <div key={kind}>
          <dt class={kind}>{kind}</dt>
          <dd>
            <strong>{formatPerSecond(latest?.[kind] ?? 0)}</strong>/s
            <span class="muted">
              {formatCount(usage[kind])} in {usage.window}
            </span>
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function OverviewPage({ query }: Route): JSX.Element {
  const { window = '1m', by = 'busiest' } = query;
  const { data: usage, error } = usePolled<UsageDocument>('v1/usage', { window, limit: ROWS }, 750);
  const windows = WINDOWS.map((span) => ({
    title: span,
    href: linkTo('', { ...query, window: span }),
    isCurrent: span === window,
  }));
  const rankings = Object.entries(RANKINGS).map(([name, title]) => ({
    title,
    href: linkTo('', { ...query, by: name }),
    isCurrent: name === by,
  }));
  return (
    <>
      <h1 class="unseen">Overview</h1>
      <Problem message={error} />
      <div class="split">
        <Panel title="Traffic, over all replicas" tools={<Tabs label="How far back" links={windows} />}>
          {usage && <Figures usage={usage} />}
          <Chart rates={usage ? ratesOf(usage) : []} />
        </Panel>
        <Panel title="Refusals by reason">
          <Reasons counts={usage?.reasons} />
        </Panel>
      </div>
      <Panel title="Who is behind it" tools={<Tabs label="Ranking" links={rankings} />}>
        <Ranking by={by} usage={usage} />
      </Panel>
      <Panel title="Live contracts">
        <ContractList query={{ state: 'active', limit: ROWS }} empty="No contract is active." />
      </Panel>
    </>
  );
}
