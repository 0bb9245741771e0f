// Mistakes that lie between the parts of a policy, where each part is sound by itself.
import { isDeepStrictEqual } from 'node:util';
import { LEVELS, type ScopeEntry } from '../protocol/contract.ts';
import type { Policy, Rules } from './model.ts';
import { specificity } from './route-table.ts';
import { keySettings, placeOf, type Route, type Settings, speaksOfKeys } from './routes.ts';
import type { PolicyFile } from './schema.ts';
import { patternOf } from './scope.ts';
import { isMapping, nameSchema, quote, type Report, suggest } from './shapes.ts';
import { RouteTrie, segmentsOf } from './trie.ts';

/** Reads the names as typed, so that an issuer with a mistake in it does not also count as missing. */
export function checkIssuerNames(raw: unknown, file: PolicyFile, routes: readonly Route[], report: Report): void {
  const member = (value: unknown, key: string): unknown => (isMapping(value) ? value[key] : undefined);
  const names = new Map<string, number>();
  for (const [index, issuer] of [member(raw, 'issuers') ?? []].flat().entries()) {
    const name = member(issuer, 'name');
    if (typeof name !== 'string') continue;
    const first = names.get(name.trim());
    if (first === undefined) names.set(name.trim(), index);
    else
      report.error(
        ['issuers', index, 'name'],
        `is also the name of the issuer on line ${report.lineOf(['issuers', first])}`,
      );
  }
  const known = [...names.keys()].slice(0, 100).filter((name) => nameSchema.safeParse(name).success);
  const check = (path: PropertyKey[], name: unknown): void => {
    if (typeof name !== 'string' || names.has(name.trim())) return;
    report.error(path, `no issuer is named ${quote(name)}; ${suggest(name, known)}`);
  };
  const offers = member(raw, 'offers');
  for (const [name, offer] of Object.entries(isMapping(offers) ? offers : {})) {
    for (const [index, issuer] of [member(offer, 'issuers')].flat().entries())
      check(['offers', name, 'issuers', index], issuer);
  }
  check(['idempotency', 'caller', 'issuer'], member(file.idempotency?.caller, 'issuer'));
  for (const route of routes) check([...placeOf(route, 'caller'), 'issuer'], member(route.settings.caller, 'issuer'));
}

export function checkHosts(file: PolicyFile, routes: readonly Route[], report: Report): void {
  const hosts = new Set(file.hosts);
  const check = (path: PropertyKey[], host?: string): void => {
    if (host === undefined || hosts.size === 0 || hosts.has(host)) return;
    report.error([...path, 'host'], `${quote(host)} is not in \`hosts\`; ${suggest(host, file.hosts.slice(0, 100))}`);
  };
  for (const { index, match } of routes) check(['routes', index], match.host);
  for (const [name, { scope }] of Object.entries(file.offers)) {
    for (const [index, { host }] of scope.entries()) check(['offers', name, 'scope', index], host);
  }
}

const MAX_ROUTES_PER_PATH = 32;

/** Leaves out the routes past the limit, which would each slow every request to their path. */
export function withoutCrowds(routes: readonly Route[], report: Report): Route[] {
  const counts = new Map<string, number>();
  return routes.filter(({ index, match }) => {
    const place = JSON.stringify([match.host, segmentsOf(match)]);
    const count = (counts.get(place) ?? 0) + 1;
    counts.set(place, count);
    if (count === MAX_ROUTES_PER_PATH + 1)
      report.error(['routes', index], `more than ${MAX_ROUTES_PER_PATH} routes have this path`);
    return count <= MAX_ROUTES_PER_PATH;
  });
}

/** The order of routes means nothing, so two that are as specific as each other must agree. */
export function checkTies(routes: readonly Route[], report: Report): void {
  const firsts = new Map<string, Route>();
  for (const route of routes) {
    const place = JSON.stringify([specificity(route), route.match.host, segmentsOf(route.match)]);
    for (const key of Object.keys(route.settings) as (keyof Settings)[]) {
      const rival = (route.methods ?? [''])
        .map((method) => {
          const id = `${place} ${method} ${key}`;
          if (!firsts.has(id)) firsts.set(id, route);
          return firsts.get(id) ?? route;
        })
        .find((first) => !isDeepStrictEqual(first.settings[key], route.settings[key]));
      if (!rival) continue;
      const line = report.lineOf(['routes', rival.index]);
      report.error(placeOf(route, key), `differs from the route on line ${line}, which matches the same requests`);
    }
  }
}

/** Envoy tells a bypassed request by its spelling alone, so it could not keep an exception from being spelled around. */
export function checkBypass(routes: readonly Route[], report: Report): void {
  const bypassed = new RouteTrie(routes.filter(({ settings }) => settings.access === 'bypass'));
  for (const route of routes) {
    if ((route.settings.access ?? 'bypass') === 'bypass') continue;
    const rank = specificity(route);
    const outer = bypassed
      .overlapping(route.match)
      .find(
        (other) =>
          rank < specificity(other) &&
          (route.methods?.some((method) => other.methods?.includes(method) ?? true) ?? true),
      );
    if (!outer) continue;
    const line = report.lineOf(['routes', outer.index]);
    report.error(
      ['routes', route.index, 'access'],
      `lies inside the bypass route on line ${line}, where Envoy does not ask admitd: make that one public, or narrow it`,
    );
  }
}

/** The rules that a request to a scope entry's own path gets, on each host that it may go to. */
export function rulesAt(policy: Policy, entry: ScopeEntry, method: string): Rules[] {
  const hosts = entry.host === undefined ? policy.hosts.slice(0, 100) : [entry.host];
  return (hosts.length > 0 ? hosts : [new URL(policy.site).hostname]).map((host) =>
    policy.rulesFor({ method, host, path: patternOf(entry), query: '', upgrade: false }),
  );
}

/** Off an MCP route nothing reads the body, so a list of tools would seem to restrict and would not. */
export function checkTools(policy: Policy, report: Report): void {
  for (const { name, scope } of policy.offers.values()) {
    for (const [index, entry] of scope.entries()) {
      if (!entry.tools || rulesAt(policy, entry, 'POST').some(({ mcp }) => mcp)) continue;
      report.error(
        ['offers', name, 'scope', index, 'tools'],
        `restricts nothing, as no route marks ${patternOf(entry)} with \`mcp\``,
      );
    }
  }
}

export function checkAuthzWiring(file: PolicyFile, routes: readonly Route[], report: Report): void {
  const refuse = (path: PropertyKey[], need: string): void =>
    report.error(
      path,
      `cannot work with --wiring authz: only the ext_proc filter ${need}. Remove it, or wire both filters`,
    );
  const slots = 'sees a request end';
  for (const [name, { budget }] of Object.entries(file.offers)) {
    if (budget.inFlight !== undefined) refuse(['offers', name, 'budget', 'in_flight'], slots);
  }
  for (const level of LEVELS)
    if (file.limits[level].in_flight !== undefined) refuse(['limits', level, 'in_flight'], slots);
  const bodies = 'sees bodies and responses';
  if (speaksOfKeys(keySettings(file.idempotency))) refuse(['idempotency'], bodies);
  for (const { index, settings } of routes) {
    if (speaksOfKeys(settings)) refuse(['routes', index, 'idempotency'], bodies);
    if (settings.mcp) refuse(['routes', index, 'mcp'], bodies);
  }
}
