// Scope, budget and ttl, as both the policy file and the APIs take them.
import { METHODS } from 'node:http';
import { domainToASCII } from 'node:url';
import type { z } from 'zod';
import type { BudgetDocument, ScopeEntry } from '../protocol/contract.ts';
import { readHost } from './host.ts';
import type { Budget } from './model.ts';
import { MAX_PATTERN_LENGTH, readPattern } from './path.ts';
import { isMapping, list, Mistake, mapping, matching, scalar, suggest } from './shapes.ts';
import { countBetween, formatRate, lifetime, rate } from './units.ts';

const MAX_SCOPE_ENTRIES = 64;
/** The scope travels in every token, and a token must fit the 8 KiB that many proxies allow a header. */
const MAX_SCOPE_BYTES = 4096;

const KNOWN_METHODS = [...new Set(['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'QUERY', ...METHODS])];

// A misspelt method would silently switch its route off, so only known ones are taken.
const methodNames = scalar('a method such as GET', (typed) => {
  if (/^(\*|any|all)$/i.test(typed)) return new Mistake('is not a method: leave `methods` out to mean all of them');
  const names = typed.toUpperCase().split(/[\s,|]+/);
  const unknown = names.find((name) => !KNOWN_METHODS.includes(name));
  return unknown === undefined ? names : new Mistake(`is not an HTTP method; ${suggest(unknown, KNOWN_METHODS)}`);
});

export const hostSchema = scalar('a host name', (typed) => {
  const ascii = /[^ -~]/.test(typed) ? domainToASCII(typed) : typed;
  return readHost(ascii) ?? new Mistake('is not a host name such as api.example.com, with no scheme, path or wildcard');
});

export const toolSchema = matching('a tool name, with no space or wildcard', /^[^\s*,\p{C}]+$/u, 128);

const pattern = (below: boolean) =>
  scalar('a path such as /docs', (typed) => readPattern(typed, below), MAX_PATTERN_LENGTH);

/** The keys by which a route or a scope entry says where it applies. */
export const matchShape = {
  methods: list(methodNames, 64)
    .transform((names) => [...new Set(names.flat())])
    .optional()
    .describe('HTTP methods. Left out: all of them.'),
  host: hostSchema.optional().describe('One host. Left out: all of them.'),
  prefix: pattern(true).optional().describe('This path and everything under it, by whole segments.'),
  path: pattern(false).optional().describe('Exactly this path. A * is any one segment.'),
};

/** Runs even when another key of the entry is wrong, so that all mistakes show at once. */
export const ONE_PATTERN = [
  (entry: { prefix?: unknown; path?: unknown }): boolean => 'prefix' in entry !== 'path' in entry,
  {
    error: 'needs exactly one of `prefix` and `path`',
    when: ({ value }: { value: unknown }): boolean => isMapping(value),
  },
] as const;

/** Drops the members that are undefined, so that the result can be spread over defaults. */
export function defined<Value extends object>(value: Value): Value {
  return Object.fromEntries(Object.entries(value).filter(([, member]) => member !== undefined)) as Value;
}

const scopeEntry = mapping({
  ...matchShape,
  tools: list(toolSchema, 256)
    .transform((names) => [...new Set(names)])
    .optional()
    .describe('On an MCP route, the tools that may be called. Left out: all of them.'),
}).refine(...ONE_PATTERN);

export const scopeSchema = list(scopeEntry, MAX_SCOPE_ENTRIES).transform((entries, context): ScopeEntry[] => {
  const bytes = Buffer.byteLength(JSON.stringify(entries));
  if (bytes > MAX_SCOPE_BYTES) {
    context.addIssue(`takes ${bytes} bytes as JSON; the limit is ${MAX_SCOPE_BYTES}, as it travels in every token`);
  }
  return entries;
});

const budgetShape = {
  in_flight: countBetween(1).optional().describe('Requests open at once.'),
  requests: countBetween(1).optional().describe("Requests in the contract's life, each at its route's cost."),
  mutations: countBetween(0).optional().describe('How many of the requests may be mutations.'),
  rate: rate.optional().describe('Such as 50/s.'),
};

const budgetMapping = mapping(budgetShape);

export const budgetSchema = budgetMapping.transform(
  ({ in_flight, ...rest }: z.output<typeof budgetMapping>): Partial<Budget> =>
    defined({ inFlight: in_flight, ...rest }),
);

/** The reverse of `budgetSchema`. */
export function budgetDocument({ inFlight, requests, mutations, rate }: Budget): BudgetDocument {
  return { in_flight: inFlight, requests, mutations, rate: rate && formatRate(rate) };
}

/** To milliseconds. A bare number is seconds, as in OAuth's `expires_in`. */
export const ttlSchema = lifetime(true);
