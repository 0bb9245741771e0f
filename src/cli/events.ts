import { setTimeout as sleep } from 'node:timers/promises';
import { describeEvent, visible } from '../protocol/display.ts';
import type { ChangeDocument, LiveEvent } from '../protocol/operator.ts';
import { CallError } from '../protocol/operator-client.ts';
import { wholeNumber } from './flags.ts';
import { changeLines } from './listings.ts';
import { type Call, contractPath, operatorCommand } from './operator-call.ts';
import { print, printJson } from './table.ts';

const RECONNECT_MS = 1000;

interface Flags extends Partial<Record<'contract' | 'workload' | 'tenant', string>> {
  readonly limit?: number;
  readonly follow?: boolean;
  readonly allows: boolean;
}

function lineOf(event: LiveEvent): string {
  const { time, decision, reason, contract = '-', workload = event.name ?? '-' } = event;
  const what = (decision ?? event.event).padEnd(8);
  return [time, what, reason.padEnd(18), contract, workload, describeEvent(event)].join('  ');
}

/** Once it has begun, it outlasts a replica's restart, and says on stderr where events may be missing. */
async function follow({ api, flags }: Call<Flags>): Promise<never> {
  const { contract, workload, tenant, allows, limit } = flags;
  if (limit !== undefined) throw new Error('--limit is for recorded changes, and --follow shows only new events');
  // A mistyped id would otherwise look like a quiet contract.
  if (contract !== undefined) await api.get(contractPath(contract));
  let state: 'starting' | 'following' | 'lost' = 'starting';
  for (;;) {
    try {
      for await (const events of api.follow({ contract, workload, tenant, allows }, new AbortController().signal)) {
        if (state !== 'following') console.error(state === 'lost' ? 'Following again.' : 'Following. Ctrl-C stops.');
        state = 'following';
        if (flags.json) printJson(...events);
        else print(events.map(lineOf));
      }
    } catch (error) {
      if (state === 'starting' || !(error instanceof CallError && error.isPassing)) throw error;
      if (state === 'following') console.error(`${visible(error.message)} Events are missed until it is back.`);
      state = 'lost';
      await sleep(RECONNECT_MS);
    }
  }
}

async function recall({ api, flags }: Call<Flags>): Promise<void> {
  const { contract, workload, tenant, limit } = flags;
  if (workload !== undefined) throw new Error('--workload needs --follow: the record is by contract and by tenant');
  if (contract !== undefined && tenant !== undefined) throw new Error('give --contract or --tenant, not both');
  type Changes = { changes: ChangeDocument[] };
  const changes =
    contract === undefined
      ? (await api.get<Changes>('v1/audit', { tenant, limit })).changes.reverse()
      : (await api.get<Changes>(`${contractPath(contract)}/history`)).changes.slice(-(limit ?? 0));
  if (flags.json) printJson(...changes);
  else print(changeLines(changes));
}

export const eventsCommand = operatorCommand<Flags>('events', (call) => (call.flags.follow ? follow : recall)(call))
  .description('show recorded changes, oldest first; with --follow, every decision and change on all replicas')
  .option('-f, --follow', 'print events as they happen')
  .option('--contract <id>', 'of this contract only')
  .option('--tenant <name>', 'of this tenant only')
  .option('--workload <name>', 'with --follow: of this workload only')
  .option('--no-allows', 'with --follow: leave out the requests that were allowed')
  .option(
    '--limit <count>',
    'how many of the newest changes (default: 100 of the audit, all of a contract)',
    wholeNumber(1),
  );
