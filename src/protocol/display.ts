// The operator API's documents in words for people, the same in the console and in a terminal.
import type { Contract, ScopeEntry } from './contract.ts';
import type { ChangeDocument, ContractUsage, LiveEvent, UsageDocument } from './operator.ts';

/** Controls, line breaks, and the marks that reorder or hide text. Joiners stay: scripts and emoji need them. */
export const UNSEEN = /(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

export const spellOut = (mark: string): string =>
  mark.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** What an agent wrote, with all that could move a cursor or disguise it spelt out, and stacked accents cut short. */
export const visible = (text: string): string => text.replace(UNSEEN, spellOut).replace(/(\p{M}{4})\p{M}+/gu, '$1');

export const formatCount = (count: number): string => count.toLocaleString('en-US');

export const formatPerSecond = (rate: number): string =>
  rate > 0 && rate < 10 ? rate.toFixed(rate < 0.1 ? 2 : 1) : formatCount(Math.round(rate));

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

/** Such as `in 14m` or `3h ago`. */
export function fromNow(time: string): string {
  const aheadS = (Date.parse(time) - Date.now()) / 1000;
  const [unit, unitS] = UNITS.find(([, seconds]) => Math.abs(aheadS) >= 2 * seconds) ?? ['s', 1];
  const span = `${Math.floor(Math.abs(aheadS) / unitS)}${unit}`;
  return aheadS > 0 ? `in ${span}` : `${span} ago`;
}

export const isLive = ({ state }: Pick<Contract, 'state'>): boolean => state === 'active' || state === 'pending';

export function describeScope({ methods, host = '', prefix, path, tools }: ScopeEntry): string {
  const where = prefix === undefined ? path : `${prefix.replace(/\/$/, '')}/**`;
  return `${methods?.join(',') ?? 'any method'} ${host}${where}${tools ? ` (tools: ${tools.join(', ')})` : ''}`;
}

/** The reverse of `describeScope`. The API checks each part. */
export function readScopeEntry(text: string): ScopeEntry | undefined {
  const parts = /^(?:any method\s+|([a-z][a-z,\s]*)\s+)?([^\s/]*)(\/\S*)(?:\s+\(tools:(.+)\))?$/i.exec(text.trim());
  if (!parts) return undefined;
  const [, methods, host, where = '', tools] = parts;
  const split = (list?: string): string[] | undefined => list?.split(/[\s,]+/).filter(Boolean);
  const pattern = where.endsWith('/**') ? { prefix: where.slice(0, -3) || '/' } : { path: where };
  return { methods: split(methods), host: host || undefined, ...pattern, tools: split(tools) };
}

export function describeBudget({ budget: { requests, mutations, in_flight, rate } }: Contract): string {
  const slots = in_flight && `${formatCount(in_flight)} in flight`;
  return [`${formatCount(requests)} requests`, `${formatCount(mutations)} mutations`, slots, rate]
    .filter(Boolean)
    .join(', ');
}

export function describeTerms({ terms = {} }: ChangeDocument): string {
  const describe = (value: unknown): unknown => (Array.isArray(value) ? value.map(describeScope).join('; ') : value);
  return Object.entries(terms)
    .map(([term, value]) => `${term} ${describe(value)}`)
    .join(', ');
}

/** What an event is about: the request, or who made the change. */
export function describeEvent({ method, path, tool, actor, count, purpose }: LiveEvent): string {
  const parts = [method, path, tool && `(${tool})`, actor && `by ${actor}`, count && `${count} events`, purpose];
  return parts.filter(Boolean).join(' ');
}

export const largestFirst = (counts: Readonly<Record<string, number>>): [string, number][] =>
  Object.entries(counts).sort(([, a], [, b]) => b - a);

/** All rankings in one list: storms first, then the busiest, and last those that have already been stopped. */
export function busiest({ storms, spenders, offenders }: UsageDocument): ContractUsage[] {
  const byTraffic = [...spenders, ...offenders].sort((a, b) => b.allowed + b.refused - a.allowed - a.refused);
  const rows = new Map([...storms, ...byTraffic].map((row) => [row.contract.id, row]));
  return [...rows.values()].sort((a, b) => Number(isLive(b.contract)) - Number(isLive(a.contract)));
}

/** Requests a second in each step that is complete. */
export function ratesOf({ series, step_ms }: UsageDocument): UsageDocument['series'] {
  const perSecond = (count: number): number => (count * 1000) / step_ms;
  return series
    .slice(0, -1)
    .map(({ time, allowed, refused }) => ({ time, allowed: perSecond(allowed), refused: perSecond(refused) }));
}
