import { Command } from 'commander';
import type { Level } from '../protocol/contract.ts';
import { fromNow } from '../protocol/display.ts';
import type { BanDocument } from '../protocol/operator.ts';
import { withUnit } from './flags.ts';
import { operatorCommand, reasonOption } from './operator-call.ts';
import { type Column, table } from './table.ts';

type BanFlags = Partial<Record<Level | 'offer' | 'reason' | 'ttl', string>>;

const COLUMNS: Column<BanDocument>[] = [
  { title: 'LEVEL', cell: ({ level }) => level },
  { title: 'NAME', cell: ({ name }) => name },
  { title: 'OFFER', cell: ({ offer }) => offer ?? 'all' },
  { title: 'SINCE', cell: ({ since }) => fromNow(since) },
  { title: 'ENDS', cell: ({ until }) => (until ? fromNow(until) : 'when lifted') },
  { title: 'BY', cell: ({ actor }) => actor },
  { title: 'REASON', cell: ({ reason }) => reason, elastic: true },
];

const bodyOf = ({ workload, subject, tenant, offer, reason, ttl }: BanFlags): BanFlags => ({
  workload,
  subject,
  tenant,
  offer,
  reason,
  ttl,
});

const withTarget = (command: Command): Command =>
  command
    .option('--workload <name>', 'one task, as contracts show it: ISSUER[:TENANT]/SUBJECT[#TASK]')
    .option('--subject <name>', 'all tasks of a program: that name up to the #')
    .option('--tenant <name>', 'a whole organisation: that name up to the first /')
    .option('--offer <name>', 'with --workload: this offer only')
    .addOption(reasonOption());

const list = operatorCommand('list', async ({ api, output }) => {
  output(await api.get<{ bans: BanDocument[] }>('v1/bans'), ({ bans }) => table(COLUMNS, bans));
}).description('list the bans in force');

const add = operatorCommand<BanFlags>('add', async ({ api, flags, output }) => {
  output(await api.send<BanDocument>('POST', 'v1/bans', bodyOf(flags)), (ban) => table(COLUMNS, [ban]));
})
  .description('revoke all contracts of a workload, subject or tenant, and refuse it new ones')
  .option('--ttl <duration>', 'how long, such as 2h (default: until lifted)', withUnit);

const lift = operatorCommand<BanFlags>('lift', async ({ api, flags, output }) => {
  const ban = await api.send<Pick<BanDocument, 'level' | 'name'>>('DELETE', 'v1/bans', bodyOf(flags));
  output(ban, ({ level, name }) => [`Lifted the ban on the ${level} ${name}.`]);
}).description('allow new contracts again; none is revived');

export const bansCommand = new Command('bans')
  .description('ban a workload, a subject or a tenant, through the operator API')
  .addCommand(list)
  .addCommand(withTarget(add))
  .addCommand(withTarget(lift));
