import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { describeEvent } from '../../protocol/display.ts';
import type { LiveEvent } from '../../protocol/operator.ts';
import { useSession } from '../session.ts';
import { State } from './contract-cells.tsx';
import { ContractLink } from './history.tsx';
import { Panel, Problem, Text } from './panel.tsx';
import { type Column, Table } from './table.tsx';

const KEPT = 50;
const RECONNECT_MS = 2000;

type Row = LiveEvent & { readonly serial: number };
let serial = 0;

const COLUMNS: Column<Row>[] = [
  { title: 'Time', cell: ({ time }) => new Date(time).toLocaleTimeString([], { hourCycle: 'h23' }) },
  { title: 'Event', cell: ({ decision, event }) => <State of={decision ?? event} /> },
  { title: 'Reason', cell: ({ reason }) => <Text of={reason} /> },
  { title: 'Contract', cell: ({ contract }) => contract && <ContractLink id={contract} /> },
  { title: 'Workload', kind: 'wide', cell: ({ workload }) => <Text of={workload} /> },
  { title: 'About', kind: 'wide', cell: (event) => <Text of={describeEvent(event)} /> },
];

/** Replicas publish events only while somebody follows, so this starts when it is asked to. */
export function LiveEvents({ contract }: { contract?: string }): JSX.Element {
  const { api } = useSession();
  const [isOn, setOn] = useState(false);
  const [allows, setAllows] = useState(true);
  const [rows, setRows] = useState<readonly Row[]>([]);
  const [problem, setProblem] = useState<string>();

  useEffect(() => {
    const stop = new AbortController();
    async function follow(): Promise<void> {
      try {
        for await (const events of api.follow({ contract, allows }, stop.signal)) {
          const fresh = events.slice(-KEPT).map((event) => ({ ...event, serial: serial++ }));
          setRows((earlier) => [...fresh.toReversed(), ...earlier].slice(0, KEPT));
          setProblem(undefined);
        }
      } catch (error) {
        if (stop.signal.aborted) return;
        setProblem((error as Error).message);
        setTimeout(follow, RECONNECT_MS);
      }
    }
    if (isOn) follow();
    return () => stop.abort();
  }, [api, contract, allows, isOn]);

  const tools = (
    <div class="buttons">
      <label class="check">
        <input type="checkbox" checked={allows} onChange={() => setAllows(!allows)} /> Include allowed requests
      </label>
      <button type="button" onClick={() => setOn(!isOn)}>
        {isOn ? 'Pause' : 'Follow'}
      </button>
    </div>
  );
  const empty = isOn ? 'Waiting for events…' : 'Follow to see each decision as any replica makes it.';
  return (
    <Panel title="Live events" tools={tools}>
      <Problem message={isOn ? problem : undefined} />
      <Table columns={COLUMNS} rows={rows} keyOf={(row) => row.serial} empty={empty} />
    </Panel>
  );
}
