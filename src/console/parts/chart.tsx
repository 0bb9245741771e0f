import type { JSX } from 'preact';
import { formatCount, formatPerSecond } from '../../protocol/display.ts';
import type { UsageDocument } from '../../protocol/operator.ts';

const clock = (time: string): string => new Date(time).toLocaleTimeString([], { hourCycle: 'h23' });

/** The least round number at or above the value whose half is whole too. */
function ceilingOver(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8].find((digit) => digit * power >= value) ?? 10);
}

/** Requests a second over time, the refused stacked on the allowed. */
export function Chart({ rates }: { rates: UsageDocument['series'] }): JSX.Element {
  const peak = Math.max(0, ...rates.map(({ allowed, refused }) => allowed + refused));
  const top = ceilingOver(peak);
  const height = (rate: number) => ({ height: `${(100 * rate) / top}%` });
  const marks = [rates[0], rates[rates.length >> 1], rates.at(-1)].flatMap((step) => step?.time ?? []);
  return (
    <div class="chart" role="img" aria-label={`Requests a second over time. The peak is ${formatPerSecond(peak)}.`}>
      <div class="scale">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{formatCount(value)}</span>
        ))}
      </div>
      <div class="plot">
        {rates.map(({ time, allowed, refused }) => (
          <div
            key={time}
            title={`${clock(time)}\n${formatPerSecond(allowed)}/s allowed\n${formatPerSecond(refused)}/s refused`}
          >
            <span class="refused" style={height(refused)} />
            <span class="allowed" style={height(allowed)} />
          </div>
        ))}
      </div>
      <div class="times">
        {marks.map((time) => (
          <span key={time}>{clock(time)}</span>
        ))}
      </div>
    </div>
  );
}
