import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import { busiest, formatCount, formatPerSecond, largestFirst, ratesOf, visible } from '../protocol/display.ts';
import type { ContractUsage, UsageDocument } from '../protocol/operator.ts';
import { CallError } from '../protocol/operator-client.ts';
import { WINDOWS } from '../protocol/oversight.ts';
import { requestsLeft, workloadAndName } from './listings.ts';
import { operatorCommand } from './operator-call.ts';
import { type Column, clip, facts, table } from './table.ts';

const REFRESH_MS = 1000;
const BARS = '▁▂▃▄▅▆▇█';
const [HOME, CLEAR_LINE, CLEAR_BELOW] = ['\x1b[H', '\x1b[K', '\x1b[J'];

type Counted = Pick<ContractUsage, 'allowed' | 'refused'>;

const COUNTS: Column<Counted>[] = [
  { title: 'ALLOWED', cell: ({ allowed }) => formatCount(allowed), align: 'right' },
  { title: 'REFUSED', cell: ({ refused }) => formatCount(refused), align: 'right' },
];

const BY_CONTRACT: Column<ContractUsage>[] = [
  { title: 'ID', cell: ({ contract }) => contract.id },
  ...COUNTS,
  { title: 'LEFT', cell: ({ contract }) => requestsLeft(contract), align: 'right', spare: true },
  { title: 'STATE', cell: ({ contract }) => contract.state },
  { title: 'WORKLOAD', cell: ({ contract }) => workloadAndName(contract), elastic: true },
  { title: 'PURPOSE', cell: ({ contract }) => contract.purpose, elastic: true, spare: true },
];

const BY_WORKLOAD: Column<UsageDocument['workloads'][number]>[] = [
  ...COUNTS,
  { title: 'WORKLOAD', cell: ({ workload }) => workload, elastic: true },
];

function render(usage: UsageDocument, byWorkload?: boolean): string[] {
  const trend = (member: keyof Counted): string => {
    const rates = ratesOf(usage).map((step) => step[member]);
    const most = Math.max(...rates) || 1;
    const bars = rates.map((rate) => BARS[Math.ceil((rate / most) * (BARS.length - 1))]).join('');
    return `${bars}  ${formatPerSecond(rates.at(-1) ?? 0)}/s, ${formatCount(usage[member])} in ${usage.window}`;
  };
  const reasons = largestFirst(usage.reasons).map(([reason, count]) => `${reason} ${formatCount(count)}`);
  return [
    ...facts([
      ['Allowed', trend('allowed')],
      ['Refused', trend('refused')],
      ['Reasons', reasons.join(', ')],
    ]),
    '',
    ...(byWorkload ? table(BY_WORKLOAD, usage.workloads) : table(BY_CONTRACT, busiest(usage))),
  ];
}

function draw(lines: string[]): void {
  const { rows, columns } = process.stdout;
  const shown = lines.slice(0, (rows || 25) - 1).map((line) => `${clip(visible(line), columns || 80)}${CLEAR_LINE}\n`);
  process.stdout.write(HOME + shown.join('') + CLEAR_BELOW);
}

interface Flags {
  readonly window: string;
  readonly limit: string;
  readonly workloads?: boolean;
  readonly once?: boolean;
}

export const topCommand = operatorCommand<Flags>('top', async ({ api, flags, output }) => {
  const read = (): Promise<UsageDocument> => api.get('v1/usage', { window: flags.window, limit: flags.limit });
  const linesOf = (usage: UsageDocument): string[] => render(usage, flags.workloads);
  const first = await read();
  if (flags.once || flags.json || !process.stdout.isTTY) return output(first, linesOf);

  draw(linesOf(first));
  for (;;) {
    await sleep(REFRESH_MS);
    draw(
      await read().then(linesOf, (error) => {
        if (error instanceof CallError && error.isPassing) return [error.message];
        throw error;
      }),
    );
  }
})
  .description('show who is busiest over all replicas; in a terminal it refreshes until Ctrl-C')
  .addOption(new Option('--window <window>', 'how far back').choices(WINDOWS).default('1m'))
  .option('--limit <count>', 'how many spenders, and how many offenders', '20')
  .option('--workloads', 'one row for each workload, with all its contracts and children')
  .option('--once', 'print once, even in a terminal');
