import type { Figure, Rows } from './measure/figures.ts';

export interface Table {
  readonly title: string;
  readonly rows: Rows;
}

export interface Target {
  readonly measure: string;
  readonly value: number;
  readonly bound: 'at most' | 'at least';
  readonly limit: number;
  readonly met: boolean;
}

export interface Result {
  readonly tables: readonly Table[];
  readonly targets?: readonly Target[];
}

export function atMost(limit: number, measure: string, value: number): Target {
  return { measure, value, bound: 'at most', limit, met: value <= limit };
}

export function atLeast(limit: number, measure: string, value: number): Target {
  return { measure, value, bound: 'at least', limit, met: value >= limit };
}

export function formatNumber(value: number): string {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString('en', digits);
}

/** The median, and half the range of the runs as a share of it. */
function formatFigure(figure: Figure | undefined): string {
  if (!figure) return '';
  const { median, min, max } = figure;
  if (min === max || median === 0) return formatNumber(median);
  return `${formatNumber(median)} ±${Math.round((50 * (max - min)) / Math.abs(median))}%`;
}

function markdown(title: string, head: readonly string[], body: readonly string[][]): string {
  const rule = head.map((_, index) => (index === 0 ? '---' : '--:'));
  return `### ${title}\n\n${[head, rule, ...body].map((cells) => `| ${cells.join(' | ')} |\n`).join('')}`;
}

export function renderTable({ title, rows }: Table): string {
  // The fullest row sets the order of the columns.
  const titles = Object.values(rows).map(Object.keys);
  const columns = [...new Set(titles.toSorted((a, b) => b.length - a.length).flat())];
  const body = Object.entries(rows).map(([name, row]) => [name, ...columns.map((column) => formatFigure(row[column]))]);
  return markdown(title, ['', ...columns], body);
}

export function renderTargets(targets: readonly Target[]): string {
  const body = targets.map(({ measure, value, bound, limit, met }) => [
    measure,
    formatNumber(value),
    `${bound} ${formatNumber(limit)}`,
    met ? 'met' : '**missed**',
  ]);
  return markdown('Targets', ['Measure', 'Measured', 'Target', ''], body);
}
