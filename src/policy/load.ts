// The one way from a file to a policy, for the server and the command line alike.
import { once } from 'node:events';
import { closeSync, openSync, readSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Wiring } from '../protocol/request.ts';
import {
  checkAuthzWiring,
  checkBypass,
  checkHosts,
  checkIssuerNames,
  checkTies,
  checkTools,
  withoutCrowds,
} from './conflicts.ts';
import { type Finding, formatKey, readDocument } from './document.ts';
import { buildIssuer } from './issuers.ts';
import { keyRoutesOf } from './key-routes.ts';
import { buildLimits } from './limits.ts';
import type { Policy } from './model.ts';
import { buildOffer } from './offers.ts';
import { keyRules } from './resolve.ts';
import { RouteTable } from './route-table.ts';
import { buildRoute, keySettings, type Route, type Settings } from './routes.ts';
import { fileSchema, type PolicyFile, salvage } from './schema.ts';
import type { Report } from './shapes.ts';

export const MAX_POLICY_BYTES = 4 * 2 ** 20;
const MAX_SHOWN = 100;
/** A worker needs compiled code, even when this module is run from its source. */
const CHECKER = new URL('../../dist/policy/checker.js', import.meta.url);
const ALREADY_CHECKED: Report = { error() {}, warn() {}, lineOf: () => 0 };

export interface LoadOptions {
  readonly wiring?: Wiring;
  /** The site runs on loopback, under none of its own names. */
  readonly local?: boolean;
}

export function formatFinding(file: string, { line, column, key, message }: Finding): string {
  return `${file}:${line}:${column}: ${key === '' ? '' : `${key}: `}${message}`;
}

export class PolicyError extends Error {
  readonly findings: readonly Finding[];

  constructor(file: string, findings: readonly Finding[]) {
    const lines = findings.slice(0, MAX_SHOWN).map((finding) => formatFinding(file, finding));
    if (findings.length > MAX_SHOWN) lines.push(`and ${findings.length - MAX_SHOWN} more`);
    super(lines.join('\n'));
    this.findings = findings;
  }
}

/** A policy, with what `policy check` and `policy explain` need to point back into its file. */
export interface Compiled {
  readonly policy: Policy;
  readonly file: PolicyFile;
  readonly routes: readonly Route[];
  readonly table: RouteTable;
  readonly report: Report;
  readonly warnings: Finding[];
}

export const inFileOrder = (findings: Finding[]): Finding[] =>
  findings.sort((a, b) => a.line - b.line || a.column - b.column);

const ofWholeFile = (name: string, message: string): PolicyError =>
  new PolicyError(name, [{ line: 1, column: 1, key: '', message }]);
const TOO_LARGE = `the policy is larger than the limit of ${MAX_POLICY_BYTES / 2 ** 20}MiB`;

function mainHostOf({ site, hosts }: PolicyFile): string | undefined {
  return hosts.find((host) => host === URL.parse(site)?.hostname) ?? hosts[0];
}

function build(
  file: PolicyFile,
  folder: string,
  { wiring = 'both', local }: LoadOptions,
  report: Report,
): Pick<Compiled, 'policy' | 'routes' | 'table'> {
  const issuers = file.issuers.flatMap((entry, index) => (entry ? [buildIssuer(entry, index, folder, report)] : []));
  const offers = Object.entries(file.offers).map(([name, entry]) => buildOffer(name, entry, wiring, report));
  const listed = file.routes.flatMap((entry, index) => (entry ? [buildRoute(entry, index, report)] : []));
  const routes = withoutCrowds(listed, report);
  const site: Settings = { mode: file.mode, ...keySettings(wiring === 'authz' ? { mode: 'off' } : file.idempotency) };
  const table = new RouteTable(routes, site, file.hosts);
  const policy: Policy = {
    site: file.site,
    hosts: [...new Set(file.hosts)],
    localHost: local ? mainHostOf(file) : undefined,
    shadow: table.shadow,
    cors: file.cors,
    issuers: new Map(issuers.map((issuer) => [issuer.name, issuer])),
    offers: new Map(offers.map((offer) => [offer.name, offer])),
    limits: buildLimits(file.limits, offers, wiring),
    anonymous: file.anonymous,
    routes: routes.map((route) => ({ match: route.match, rules: table.rulesOf(route) })),
    keyRoutes: () => keyRoutesOf(routes, table),
    defaultIdempotency: keyRules(site, false),
    rulesFor: (target) => table.rulesFor(target),
  };
  return { policy, routes, table };
}

/** Throws a PolicyError that lists every mistake. Files that the policy names are relative to `name`. */
export function compilePolicy(text: string, name: string, options: LoadOptions = {}): Compiled {
  if (text.length > MAX_POLICY_BYTES) throw ofWholeFile(name, TOO_LARGE);
  if (text.includes('\0')) throw ofWholeFile(name, 'the file is not text: save it as UTF-8');
  const { value, errors, at } = readDocument(text);
  if (value === undefined) throw new PolicyError(name, errors);
  if (value === null) throw ofWholeFile(name, 'the policy is empty: it needs at least `site`');

  const warnings: Finding[] = [];
  // A value that could not be read has had its error.
  const unread = new Set(errors.map(({ key }) => key));
  const report: Report = {
    error: (path, message) => unread.has(formatKey(path)) || errors.push(at(path, message)),
    warn: (path, message) => warnings.push(at(path, message)),
    lineOf: (path) => at(path, '').line,
  };
  const parsed = fileSchema.safeParse(value);
  for (const issue of parsed.error?.issues ?? []) {
    if (issue.code !== 'unrecognized_keys') report.error(issue.path, issue.message);
    else
      for (const [index, message] of issue.message.split('\n').entries())
        report.error([...issue.path, issue.keys[index] ?? ''], message);
  }

  const file = parsed.data ?? salvage(value);
  const { policy, routes, table } = build(file, dirname(resolve(name)), options, report);
  checkIssuerNames(value, file, routes, report);
  checkHosts(file, routes, report);
  checkTies(routes, report);
  checkBypass(routes, report);
  if (routes.length === file.routes.length) checkTools(policy, report);
  if (options.wiring === 'authz') checkAuthzWiring(file, routes, report);
  if (errors.length > 0) throw new PolicyError(name, inFileOrder(errors));
  return { policy, file, routes, table, report, warnings };
}

/** Reads no more than the limit, whatever the file is. Windows marks UTF-16 with a byte order mark. */
export function readPolicyText(name: string): string {
  const buffer = Buffer.allocUnsafe(MAX_POLICY_BYTES + 1);
  let length = 0;
  try {
    const descriptor = openSync(name, 'r');
    try {
      for (let read = 1; read > 0; length += read)
        read = readSync(descriptor, buffer, length, buffer.length - length, null);
    } finally {
      closeSync(descriptor);
    }
  } catch (error) {
    throw ofWholeFile(name, `cannot read the policy: ${(error as Error).message}`);
  }
  if (length > MAX_POLICY_BYTES) throw ofWholeFile(name, TOO_LARGE);
  const bytes = buffer.subarray(0, length);
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8').decode(bytes);
}

export function parsePolicy(text: string, name: string, options?: LoadOptions): Policy {
  return compilePolicy(text, name, options).policy;
}

/** As `parsePolicy`, with all but the last step done off the event loop. */
export async function parsePolicyAside(text: string, name: string, { wiring, local }: LoadOptions): Promise<Policy> {
  const worker = new Worker(CHECKER, { workerData: { text, name, options: { wiring } } });
  const [file] = (await once(worker, 'message')) as [PolicyFile];
  return build(file, dirname(resolve(name)), { wiring, local }, ALREADY_CHECKED).policy;
}

export function loadPolicy(name: string, options?: LoadOptions): Policy {
  return parsePolicy(readPolicyText(name), name, options);
}
