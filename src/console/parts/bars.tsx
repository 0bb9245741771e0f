import type { JSX } from 'preact';
import { formatCount, largestFirst } from '../../protocol/display.ts';
import { Loading } from './panel.tsx';

const LOW_SHARE = 0.2;

function Bar({ share, tone }: { share: number; tone: string }): JSX.Element {
  return (
    <span class={`bar ${tone}`} aria-hidden="true">
      <span style={{ width: `${100 * share}%` }} />
    </span>
  );
}

/** What is left of an allowance. An account above the contract may have less left than the contract itself. */
export function BudgetBar({ left, of: total }: { left: number; of: number }): JSX.Element {
  if (total === 0) return <span class="muted">none</span>;
  const share = left / total;
  return (
    <span class="budget">
      <span>
        {formatCount(left)} <span class="muted">left of {formatCount(total)}</span>
      </span>
      <Bar share={share} tone={left === 0 ? 'spent' : share <= LOW_SHARE ? 'warn' : ''} />
    </span>
  );
}

export function Reasons({ counts }: { counts?: Readonly<Record<string, number>> }): JSX.Element {
  const reasons = largestFirst(counts ?? {});
  const most = reasons[0]?.[1];
  if (!most) return counts ? <p class="empty">Nothing was refused.</p> : <Loading />;
  return (
    <ul class="reasons">
      {reasons.map(([reason, count]) => (
        <li key={reason}>
          <code>{reason}</code> <span>{formatCount(count)}</span>
          <Bar share={count / most} tone="bad" />
        </li>
      ))}
    </ul>
  );
}
