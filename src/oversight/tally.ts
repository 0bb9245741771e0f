export interface Count {
  allowed: number;
  refused: number;
}

export type Row = readonly [name: string, allowed: number, refused: number];

/** Requests by contract or by workload. */
export class Tally {
  readonly #counts = new Map<string, Count>();

  add(name: string, allowed: number, refused: number): void {
    const count = this.#counts.get(name);
    if (count) {
      count.allowed += allowed;
      count.refused += refused;
    } else this.#counts.set(name, { allowed, refused });
  }

  addAll(rows: readonly Row[]): this {
    for (const [name, allowed, refused] of rows) this.add(name, allowed, refused);
    return this;
  }

  /** The `size` with the most allowed together with the `size` with the most refused, in no order. */
  leaders(size: number): Row[] {
    const [byAllowed, byRefused] = [this.#picker('allowed', size), this.#picker('refused', size)];
    const rows: Row[] = [];
    this.#counts.forEach(({ allowed, refused }, name) => {
      const [isSpender, isOffender] = [byAllowed(allowed), byRefused(refused)];
      if (isSpender || isOffender) rows.push([name, allowed, refused]);
    });
    return rows;
  }

  /** Says yes to the `size` largest values but zero. Sorting bare numbers is many times faster than sorting rows. */
  #picker(member: keyof Count, size: number): (value: number) => boolean {
    if (this.#counts.size <= size) return (value) => value > 0;
    const values = new Float64Array(this.#counts.size);
    let index = 0;
    for (const count of this.#counts.values()) values[index++] = count[member];
    const top = values.sort().subarray(-size);
    const least = top[0] ?? 0;
    let ties = least === 0 ? 0 : top.lastIndexOf(least) + 1;
    return (value) => value > least || (value === least && ties-- > 0);
  }
}

/** What happened in one step of time, as Redis holds it. */
export interface Report {
  readonly allowed: number;
  readonly reasons: Readonly<Record<string, number>>;
  readonly contracts: readonly Row[];
  readonly workloads: readonly Row[];
}

/** The sum of the reports. Its totals are exact; of contracts and workloads it keeps the `size` leaders. */
export function merge(reports: readonly Report[], size: number): Report {
  const [contracts, workloads] = [new Tally(), new Tally()];
  const reasons: Record<string, number> = {};
  let allowed = 0;
  for (const report of reports) {
    allowed += report.allowed;
    for (const [reason, count] of Object.entries(report.reasons)) reasons[reason] = (reasons[reason] ?? 0) + count;
    contracts.addAll(report.contracts);
    workloads.addAll(report.workloads);
  }
  return { allowed, reasons, contracts: contracts.leaders(size), workloads: workloads.leaders(size) };
}
