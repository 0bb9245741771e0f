/** How long each measurement takes, and how large the large cases are. */
export interface Settings {
  readonly runs: number;
  readonly runMs: number;
  readonly warmMs: number;
  /** Requests kept open while CPU and throughput are measured. */
  readonly concurrency: number;
  /** Requests started each second while latency is measured. */
  readonly offeredPerS: number;
  readonly contracts: number;
  readonly streams: number;
  readonly children: number;
  readonly routes: readonly number[];
}

export const FULL: Settings = {
  runs: 5,
  runMs: 1500,
  warmMs: 3000,
  concurrency: 64,
  offeredPerS: 1000,
  contracts: 100_000,
  streams: 10_000,
  children: 10_000,
  routes: [10, 1000, 10_000],
};

/** Proves that every scenario runs and gets right answers. The JIT is still cold, so its figures say little. */
export const QUICK: Settings = {
  runs: 1,
  runMs: 300,
  warmMs: 300,
  concurrency: 16,
  offeredPerS: 100,
  contracts: 500,
  streams: 200,
  children: 100,
  routes: [10, 1000],
};

/** For tables with many rows: a third of the time for each. */
export function brief(settings: Settings): Settings {
  return { ...settings, runMs: settings.runMs / 3, warmMs: settings.warmMs / 3 };
}
