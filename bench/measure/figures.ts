/** One run's measurements, by column title. A title ends with its unit. */
export type Sample = Record<string, number>;

export interface Figure {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

/** Figures by row and column title. */
export type Rows = Record<string, Record<string, Figure>>;

/** By nearest rank. */
export function percentile(values: readonly number[], percent: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1]!;
}

export function summarize(samples: readonly Sample[]): Record<string, Figure> {
  const figure = (column: string): Figure => {
    const values = samples.map((sample) => sample[column]!);
    return { median: percentile(values, 50), min: Math.min(...values), max: Math.max(...values) };
  };
  return Object.fromEntries(Object.keys(samples[0]!).map((column) => [column, figure(column)]));
}

/** Samples every row once a round, so that a change in the machine's speed falls on all rows alike. */
export async function interleave(runs: number, samplers: Record<string, () => Promise<Sample>>): Promise<Rows> {
  const rows = Object.entries(samplers).map(([name, take]) => ({ name, take, samples: [] as Sample[] }));
  for (let run = 0; run < runs; run++) {
    for (const row of run % 2 === 0 ? rows : rows.toReversed()) row.samples.push(await inRow(row.name, row.take));
  }
  return Object.fromEntries(rows.map(({ name, samples }) => [name, summarize(samples)]));
}

/** Adds the row's name to a failure. */
export async function inRow<T>(name: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw new Error(`${name}: ${(cause as Error).message}`, { cause });
  }
}

export function medianOf(rows: Rows, row: string, column: string): number {
  const figure = rows[row]?.[column];
  if (!figure) throw new Error(`nothing was measured for "${column}" of "${row}"`);
  return figure.median;
}
