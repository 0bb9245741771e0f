import type { JSX } from 'preact';
import { formatCount, largestFirst } from '../../protocol/display.ts';

const NEARLY_SPENT = 0.8;

function Bar({ share, tone }: { share: number; tone: string }): JSX.Element {
  return (
    <span class={`bar ${tone}`} aria-hidden="true">
      <span style={{ width: `${100 * share}%` }} />
    </span>
  );
}

/** How much of an allowance is gone, whether the contract itself or an account above it has spent it. */
export function BudgetBar({ left, of: total }: { left: number; of: number }): JSX.Element {
  if (total === 0) return <span class="muted">none</span>;
  const share = Math.max(0, 1 - left / total);
  return (
    <span class="budget">
      <span>
        {formatCount(left)} <span class="muted">left of {formatCount(total)}</span>
      </span>
      <Bar share={share} tone={left === 0 ? 'bad' : share >= NEARLY_SPENT ? 'warn' : ''} />
    </span>
  );
}

export function Reasons({ counts }: { counts?: Readonly<Record<string, number>> }): JSX.Element {
  const reasons = largestFirst(counts ?? {});
  const most = reasons[0]?.[1];
  if (!most) return <p class="empty">{counts ? 'Nothing was refused.' : 'Loading…'}</p>;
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
