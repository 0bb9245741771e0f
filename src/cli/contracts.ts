import { Command, InvalidArgumentError } from 'commander';
import { type Contract, STATES } from '../protocol/contract.ts';
import { formatCount, largestFirst, readScopeEntry } from '../protocol/display.ts';
import type { ChangeDocument, ContractPage } from '../protocol/operator.ts';
import { wholeNumber, withUnit } from './flags.ts';
import { changeLines, contractFacts, contractLines } from './listings.ts';
import { contractPath, operatorCommand, reasonOption } from './operator-call.ts';
import { facts } from './table.ts';

const PAGE = 500;
const CHILDREN_SHOWN = 20;

interface ListFlags extends Partial<Record<'workload' | 'tenant' | 'offer' | 'state' | 'purpose' | 'parent', string>> {
  readonly limit: number;
  readonly all?: boolean;
}

const list = operatorCommand<ListFlags>('list', async ({ api, flags, args, output }) => {
  const { workload, tenant, offer, state, purpose, parent } = flags;
  const search = { q: args.join(' ') || undefined, workload, tenant, offer, state, purpose, parent };
  const most = flags.all ? Number.POSITIVE_INFINITY : flags.limit;
  const contracts: Contract[] = [];
  let next: string | undefined;
  do {
    const limit = Math.min(PAGE, most - contracts.length);
    const page = await api.get<ContractPage>('v1/contracts', { ...search, limit, cursor: next });
    contracts.push(...page.contracts);
    next = page.next;
  } while (next && contracts.length < most);
  output({ contracts, next }, () => contractLines(contracts));
  if (next && !flags.json) console.error('There may be more: raise --limit, or give --all.');
})
  .description('list contracts, newest first')
  .argument('[words...]', 'each must be in the id, workload, offer, name or purpose')
  .option('--workload <name>', 'a workload, or a subject for all its workloads')
  .option('--tenant <name>', 'a tenant')
  .option('--offer <name>', 'an offer')
  .option('--state <state>', STATES.join(', '))
  .option('--purpose <text>', 'part of the purpose')
  .option('--parent <id>', 'the children of this contract')
  .option('--limit <count>', 'how many at most', wholeNumber(1), 50)
  .option('--all', 'as many as there are');

const show = operatorCommand('show', async ({ api, flags, args: [id], output }) => {
  const contract = await api.get<Contract>(contractPath(id));
  if (flags.json) return output(contract, contractFacts);
  const [{ refusals }, { changes }, children] = await Promise.all([
    api.get<{ refusals: Record<string, number> }>(`${contractPath(id)}/refusals`),
    api.get<{ changes: ChangeDocument[] }>(`${contractPath(id)}/history`),
    api.get<ContractPage>('v1/contracts', { parent: contract.id, limit: CHILDREN_SHOWN }),
  ]);
  const counts = largestFirst(refusals).map(([reason, count]) => [reason, formatCount(count)] as const);
  const section = (title: string, size: number, lines: string[]): string[] => (size > 0 ? ['', title, ...lines] : []);
  output(contract, () => [
    ...contractFacts(contract),
    ...section('Refusals', counts.length, facts(counts)),
    ...section('History', changes.length, changeLines(changes)),
    ...section(
      children.next ? 'Newest children' : 'Children',
      children.contracts.length,
      contractLines(children.contracts),
    ),
  ]);
})
  .description('show a contract, with its refusals, history and children')
  .argument('<id>');

interface ChangeFlags extends Partial<Record<'requests' | 'mutations' | 'inFlight' | 'rate' | 'ttl', string>> {
  readonly reason: string;
  readonly scope?: object[];
}

function changeCommand(action: string, description: string): Command {
  return operatorCommand<ChangeFlags>(action, async ({ api, flags, args: [id], output }) => {
    const { reason, requests, mutations, inFlight, rate, ttl, scope } = flags;
    const budget =
      (requests ?? mutations ?? inFlight ?? rate) === undefined
        ? undefined
        : { requests, mutations, in_flight: inFlight, rate };
    const body = { reason, budget, ttl, scope };
    output(await api.send<Contract>('POST', `${contractPath(id)}/${action}`, body), contractFacts);
  })
    .description(description)
    .argument('<id>')
    .addOption(reasonOption());
}

const withTerms = (command: Command): Command =>
  command
    .option('--requests <count>', 'requests in all')
    .option('--mutations <count>', 'how many of them may be mutations')
    .option('--in-flight <count>', 'requests open at once')
    .option('--rate <rate>', 'such as 50/s')
    .option('--ttl <duration>', 'how long it lasts from now, such as 30m', withUnit);

function addScopeEntry(text: string, entries: object[] = []): object[] {
  const entry = readScopeEntry(text);
  if (!entry)
    throw new InvalidArgumentError('Expected methods and a path, such as "GET,HEAD /docs/**" or "POST /orders".');
  return [...entries, entry];
}

export const contractsCommand = new Command('contracts')
  .description('see and change contracts, through the operator API')
  .addCommand(list)
  .addCommand(show)
  .addCommand(
    withTerms(changeCommand('approve', 'approve a pending contract; any terms given narrow it')).option(
      '--scope <entry>',
      'such as "GET /docs/**", as `show` prints it; repeat for more',
      addScopeEntry,
    ),
  )
  .addCommand(changeCommand('deny', 'deny a pending contract'))
  .addCommand(withTerms(changeCommand('amend', 'raise, lower or extend an active contract')))
  .addCommand(changeCommand('revoke', 'stop a contract, its children and their open requests'));
