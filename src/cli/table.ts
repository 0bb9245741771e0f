// All that the operators' commands print goes through here, so that nothing an agent wrote can act on a terminal.
import widthOf from 'string-width';
import { spellOut, UNSEEN, visible } from '../protocol/display.ts';

const GAP = '  ';
const LEAST_WIDTH = 16;

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => string | undefined;
  readonly align?: 'right';
  /** May be cut short to fit a terminal. */
  readonly elastic?: true;
  /** Left out, the last first, where a terminal has no room for it. */
  readonly spare?: true;
}

export function clip(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  let kept = '';
  for (const character of text) {
    if (widthOf(kept + character) >= width) break;
    kept += character;
  }
  return `${kept}…`;
}

/** One line a row, under a line of titles. Only a terminal gets cells cut short. */
export function table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string[] {
  const titles = columns.map(({ title }) => title);
  const lines = [titles, ...rows.map((row) => columns.map(({ cell }) => visible(cell(row) || '-')))];
  const widths = columns.map((_, at) => lines.reduce((most, cells) => Math.max(most, widthOf(cells[at] ?? '')), 0));

  const room = process.stdout.columns || Number.POSITIVE_INFINITY;
  for (let excess = widths.reduce((sum, width) => sum + GAP.length + width) - room; excess > 0; excess--) {
    const elastic = widths.map((width, at) => (columns[at]?.elastic ? width : 0));
    const widest = Math.max(...elastic);
    if (widest <= LEAST_WIDTH) {
      const last = columns.findLastIndex(({ spare }) => spare);
      if (last >= 0) return table(columns.toSpliced(last, 1), rows);
      break;
    }
    widths[elastic.indexOf(widest)] = widest - 1;
  }

  const fit = (cell: string, at: number): string => {
    const text = clip(cell, widths[at] ?? 0);
    const padding = ' '.repeat((widths[at] ?? 0) - widthOf(text));
    return columns[at]?.align ? padding + text : text + padding;
  };
  return lines.map((cells) => cells.map(fit).join(GAP).trimEnd());
}

/** Labels and values, one pair a line. A pair with no value is left out. */
export function facts(pairs: readonly (readonly [string, string | undefined])[]): string[] {
  const width = Math.max(...pairs.map(([label]) => label.length));
  return pairs.flatMap(([label, value]) => (value ? label.padEnd(width) + GAP + value : []));
}

export function print(lines: readonly string[]): void {
  if (lines.length > 0) console.log(lines.map(visible).join('\n'));
}

/** One line for each value. Escapes keep the value as it is, and the terminal safe. */
export function printJson(...values: unknown[]): void {
  if (values.length > 0) console.log(values.map((value) => JSON.stringify(value).replace(UNSEEN, spellOut)).join('\n'));
}
