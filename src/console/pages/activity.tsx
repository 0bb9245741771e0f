import type { JSX } from 'preact';
import type { ChangeDocument } from '../../protocol/operator.ts';
import { History } from '../parts/history.tsx';
import { LiveEvents } from '../parts/live-events.tsx';
import { Panel, Problem } from '../parts/panel.tsx';
import { usePolled } from '../session.ts';

export function ActivityPage(): JSX.Element {
  const { data, error } = usePolled<{ changes: ChangeDocument[] }>('v1/audit', {}, 5000);
  return (
    <>
      <h1>Activity</h1>
      <LiveEvents />
      <Panel title="Audit">
        <Problem message={error} />
        <History changes={data?.changes} />
      </Panel>
    </>
  );
}
