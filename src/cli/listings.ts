// The operator API's documents as lines for a terminal.
import type { Contract } from '../protocol/contract.ts';
import { describeBudget, describeScope, describeTerms, formatCount, fromNow, isLive } from '../protocol/display.ts';
import type { ChangeDocument } from '../protocol/operator.ts';
import { type Column, facts, table } from './table.ts';

export const requestsLeft = ({ remaining, budget }: Contract): string =>
  `${formatCount(remaining.requests)}/${formatCount(budget.requests)}`;

export const workloadAndName = ({ workload, name }: Contract): string => (name ? `${workload} (${name})` : workload);

const CONTRACT_COLUMNS: Column<Contract>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'STATE', cell: ({ state }) => state },
  { title: 'WORKLOAD', cell: workloadAndName, elastic: true },
  { title: 'OFFER', cell: ({ offer }) => offer, elastic: true },
  { title: 'LEFT', cell: requestsLeft, align: 'right' },
  { title: 'EXPIRES', cell: (contract) => (isLive(contract) ? fromNow(contract.expires_at) : undefined) },
  { title: 'PURPOSE', cell: ({ purpose }) => purpose, elastic: true },
];

export const contractLines = (contracts: readonly Contract[]): string[] => table(CONTRACT_COLUMNS, contracts);

export function contractFacts(contract: Contract): string[] {
  const { remaining, created_at, expires_at } = contract;
  return facts([
    ['Contract', contract.id],
    ['State', contract.state],
    ['Workload', contract.workload],
    ['Name', contract.name],
    ['Parent', contract.parent],
    ['Offer', contract.offer],
    ['Purpose', contract.purpose],
    ['Scope', contract.scope.map(describeScope).join('; ')],
    ['Budget', describeBudget(contract)],
    ['Left', `${formatCount(remaining.requests)} requests, ${formatCount(remaining.mutations)} mutations`],
    ['Created', `${created_at} (${fromNow(created_at)})`],
    ['Expires', isLive(contract) ? `${expires_at} (${fromNow(expires_at)})` : undefined],
  ]);
}

const CHANGE_COLUMNS: Column<ChangeDocument>[] = [
  { title: 'TIME', cell: ({ time }) => time },
  { title: 'EVENT', cell: ({ event }) => event },
  { title: 'OF', cell: ({ contract, name }) => contract ?? name },
  { title: 'BY', cell: ({ actor }) => actor },
  { title: 'REASON', cell: (change) => [change.reason, describeTerms(change)].filter(Boolean).join(': ') },
];

export const changeLines = (changes: readonly ChangeDocument[]): string[] => table(CHANGE_COLUMNS, changes);
