import { Command } from 'commander';
import { fromNow } from '../protocol/display.ts';
import type { UnknownKey } from '../protocol/operator.ts';
import { operatorCommand, reasonOption } from './operator-call.ts';
import { type Column, table } from './table.ts';

const COLUMNS: Column<UnknownKey>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'STARTED', cell: ({ started_at }) => fromNow(started_at) },
  { title: 'KEY', cell: ({ key }) => key, elastic: true },
  { title: 'WORKLOAD', cell: ({ workload }) => workload ?? 'none', elastic: true },
  { title: 'REQUEST', cell: ({ method, path }) => `${method} ${path}`, elastic: true },
];

const list = operatorCommand<{ tenant?: string; limit?: string }>('list', async ({ api, flags, output }) => {
  const query = { tenant: flags.tenant, limit: flags.limit };
  output(await api.get<{ keys: UnknownKey[] }>('v1/idempotency/unknown', query), ({ keys }) => table(COLUMNS, keys));
})
  .description('list the keys whose writes may or may not have run')
  .option('--tenant <name>', "one tenant's only")
  .option('--limit <count>', 'how many at most (default: 100)');

const release = operatorCommand<{ reason: string }>('release', async ({ api, flags, args: [id = ''], output }) => {
  const path = `v1/idempotency/unknown/${encodeURIComponent(id.trim())}/release`;
  output(await api.send<UnknownKey>('POST', path, { reason: flags.reason }), (key) => table(COLUMNS, [key]));
})
  .description("let a key's next use run; first make sure at the origin that the write did not")
  .argument('<id>', 'from "admitd idempotency list"')
  .addOption(reasonOption());

export const idempotencyCommand = new Command('idempotency')
  .description('settle keyed writes whose outcome is unknown, through the operator API')
  .addCommand(list)
  .addCommand(release);
