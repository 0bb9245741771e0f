// What `policy check` says about a policy that is valid, but probably not what its author meant.

import { LEVELS } from '../protocol/contract.ts';
import { isAgentApi } from '../protocol/names.ts';
import { rulesAt } from './conflicts.ts';
import type { Finding } from './document.ts';
import { isLoopback } from './host.ts';
import { within } from './limits.ts';
import { type Compiled, inFileOrder } from './load.ts';
import type { Offer, Rate } from './model.ts';
import { kindOf } from './resolve.ts';
import { placeOf, speaksOfKeys } from './routes.ts';
import { patternOf } from './scope.ts';
import { IN_BRACKETS, quote } from './shapes.ts';
import { formatDuration, formatRate } from './units.ts';

/** A gateway gives these when it does not know what the origin did. */
const UNCERTAIN_STATUSES = [500, 502, 504];

function warnOfSite({ policy, routes, report }: Compiled): void {
  const { protocol, hostname } = new URL(policy.site);
  if (protocol === 'http:' && !isLoopback(hostname))
    report.warn(['site'], 'is not https, so tokens travel in the clear');
  if (policy.shadow) report.warn(['mode'], 'the whole site is in shadow: nothing is refused');
  if (policy.hosts.length > 0 && !policy.hosts.includes(hostname)) {
    report.warn(['hosts'], `lacks the site's own host, so requests to ${hostname} are refused`);
  }
  const hosted = routes.find(({ match }) => match.host !== undefined);
  if (hosted && policy.hosts.length === 0) {
    report.warn(
      ['routes', hosted.index, 'host'],
      'does not apply to a request with another Host header: list `hosts` to refuse those',
    );
  }
  if (policy.offers.size === 0) report.warn(['offers'], 'there is no offer, so no agent can get a contract');
}

function warnOfIssuers({ policy, file, routes, report }: Compiled): void {
  const offered = new Set([...policy.offers.values()].flatMap(({ issuers }) => issuers));
  const callers = [file.idempotency?.caller, ...routes.map(({ settings }) => settings.caller)];
  const verifying = new Set(callers.map((caller) => caller && 'issuer' in caller && caller.issuer));
  for (const [index, { name, taskClaim }] of [...policy.issuers.values()].entries()) {
    if (offered.has(name) && !taskClaim) {
      report.warn(
        ['issuers', index],
        `${name} has no \`task_claim\`, so each subject is one workload: its tasks share one budget`,
      );
    }
    if (!offered.has(name) && !verifying.has(name)) report.warn(['issuers', index], `no offer is open to ${name}`);
  }
}

function warnOfRoutes({ policy, routes, report }: Compiled): void {
  for (const route of routes) {
    const { index, settings, methods } = route;
    const warn = (key: string, message: string): void => report.warn(placeOf(route, key), message);
    const access = policy.routes[index]?.rules.access;
    const idle = Object.keys(settings).find((key) => key !== 'access');
    if (Object.keys(settings).length === 0) report.warn(['routes', index], 'sets nothing');
    if (isAgentApi(patternOf(route.match))) report.warn(['routes', index], "has no effect: this path is admitd's own");
    if (access === 'bypass' && idle) warn(idle, 'has no effect on a bypass route');
    if (settings.class === 'read' && !methods)
      warn('class', 'lets a read token send any method here, DELETE included: list `methods`');
    if (speaksOfKeys(settings) && methods?.every((method) => kindOf(method, false) === 'safe')) {
      warn('idempotency', 'has no effect, as keys apply to writes only');
    }
    const uncertain = settings.free_on?.find((status) => UNCERTAIN_STATUSES.includes(status));
    if (uncertain) warn('free_on', `a ${uncertain} can follow a write that ran, and its retry would run it again`);
  }
}

/** A `sub` or a claim may hold a comma, so this is no error. */
function warnOfCommas({ file, report }: Compiled, { name }: Offer): void {
  const { subjects = [], claims = {} } = file.offers[name] ?? {};
  const check = (values: readonly string[], ...keys: string[]): void => {
    const [only = '', another] = values;
    if (another !== undefined || !/^[^=]*,[^=]*$/.test(only)) return;
    report.warn(['offers', name, ...keys], `${quote(only)} is one value; for several, ${IN_BRACKETS}`);
  };
  check(subjects, 'subjects');
  for (const [claim, values] of Object.entries(claims)) check(values, 'claims', claim);
}

function warnOfScope({ policy, report }: Compiled, { name, scope, budget }: Offer): void {
  if (budget.mutations > budget.requests) {
    report.warn(['offers', name, 'budget', 'mutations'], 'is above `requests`, and a mutation spends a request too');
  }
  for (const [index, entry] of scope.entries()) {
    const warn = (message: string): void => report.warn(['offers', name, 'scope', index], message);
    const refused = entry.methods?.find((method) =>
      rulesAt(policy, entry, method).every((rules) => rules.class === 'mutate' && !rules.mcp),
    );
    if (refused && budget.mutations === 0)
      warn(`${refused} ${patternOf(entry)} is a mutation, and the budget has none`);
    const cost = Math.min(...rulesAt(policy, entry, entry.methods?.[0] ?? 'GET').map((rules) => rules.cost));
    if (cost > budget.requests) warn(`one request costs ${cost}, and the budget has ${budget.requests}`);
  }
}

function warnOfCeilings({ file, report }: Compiled, { name, budget, ttlMs }: Offer): void {
  const perMs = ({ count, periodMs }: Rate): number => count / periodMs;
  for (const level of LEVELS) {
    const set = file.limits[level];
    const warn = (key: string, offered: string): void =>
      report.warn(['limits', level, key], `is below the ${offered} of the offer ${name}`);
    if (set.in_flight && set.in_flight < (budget.inFlight ?? 0)) warn('in_flight', `${budget.inFlight}`);
    if (set.rate && budget.rate && perMs(set.rate) < perMs(budget.rate)) warn('rate', formatRate(budget.rate));
    for (const key of ['requests', 'mutations'] as const) {
      const ceiling = set[key];
      if (!ceiling) continue;
      const whole = Math.max(1, Math.floor(ceiling.periodMs / ttlMs));
      if (within(ttlMs, ceiling) < budget[key] * whole) warn(key, `${budget[key]} per ${formatDuration(ttlMs)}`);
    }
  }
}

export function warningsOf(compiled: Compiled): Finding[] {
  warnOfSite(compiled);
  warnOfIssuers(compiled);
  warnOfRoutes(compiled);
  for (const offer of compiled.policy.offers.values()) {
    warnOfCommas(compiled, offer);
    warnOfScope(compiled, offer);
    warnOfCeilings(compiled, offer);
  }
  return inFileOrder(compiled.warnings);
}
