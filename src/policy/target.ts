// The one place that reads a request's method, host and path. It refuses what the edge and an origin could read
// differently, and repairs nothing: the origin gets the request as it was sent.
import { unescape as decodeLeniently } from 'node:querystring';
import { HEADERS, TOKEN_PREFIX } from '../protocol/names.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import type { EdgeRequest, RequestHeaders } from '../protocol/request.ts';
import { isLoopback, readHost } from './host.ts';
import type { Policy, Target } from './model.ts';
import { readPath } from './path.ts';

const METHOD = /^[A-Z][A-Z_-]{0,31}$/;

// CGI and its heirs read a dash and an underscore in a header's name alike.
const METHOD_OVERRIDE = /^x[-_](?:http[-_]method(?:[-_]override)?|method[-_]override)$/;
const PATH_OVERRIDE = /^x[-_](?:original|rewrite)[-_]url$/;
// PHP drops a name's leading spaces and turns its dots into underscores.
const METHOD_PARAMETER = /^[ +]*[_.]method(?:$|[[\0])/i;
const MAY_NAME_METHOD = /[_.]method|%(?:5f|2e|[46][458df]|[57]4)/i;
const QUOTED = /"(?:[^"\\]|\\.)*(?:"|\\?$)/g;
const FIRST_PARAMETER = /^(?:[^\s=]+ +)?[^\s=]+ *= *[^\s=]/;
const NEXT_PARAMETER = /^\s*(?:$|[^\s=]+ *=)/;

/** Digest, AWS Signature and their like are lists of `name=value`. Any other comma joins two headers. */
function isTwoCredentials(value: string): boolean {
  if (value.includes(TOKEN_PREFIX)) return true;
  const parts = value.replace(QUOTED, 'q').split(',');
  return parts.length > 1 && !parts.every((part, index) => (index === 0 ? FIRST_PARAMETER : NEXT_PARAMETER).test(part));
}

function repeatedHeader(headers: RequestHeaders): string | undefined {
  const { authorization } = headers;
  if (authorization?.includes(',') && isTwoCredentials(authorization)) return 'Authorization';
  if (headers[HEADERS.token]?.includes(',')) return 'Admission-Token';
  const key = headers[HEADERS.idempotencyKey];
  if (key?.includes(',') && !/^"(?:[^"\\]|\\.)*"[^,]*$/.test(key)) return 'Idempotency-Key';
  return undefined;
}

/** An override that repeats what the request line says, as some gateways add, changes nothing. */
function overridingHeader({ headers, method, path }: EdgeRequest): string | undefined {
  for (const name in headers) {
    const value = name.charCodeAt(0) === 0x78 ? headers[name] : undefined;
    if (!value) continue;
    if (METHOD_OVERRIDE.test(name) && value.toUpperCase() !== method) return name;
    if (PATH_OVERRIDE.test(name) && value !== path) return name;
  }
  return undefined;
}

function overridesMethod(query: string, method: string): boolean {
  return query.split(/[&;]/).some((pair) => {
    const name = pair.split('=', 1)[0] ?? '';
    return METHOD_PARAMETER.test(decodeLeniently(name)) && pair.slice(name.length + 1).toUpperCase() !== method;
  });
}

const ambiguous = (detail: string): Refusal => refuse('request_ambiguous', detail);

export function readTarget(request: EdgeRequest, site?: Pick<Policy, 'hosts' | 'localHost'>): Target | Refusal {
  const { method, headers } = request;
  if (!METHOD.test(method)) return ambiguous('The method is not a word in capitals.');
  const named = readHost(request.host);
  if (named === undefined) return ambiguous('The host is not one name or address.');
  const host = site?.localHost && isLoopback(named) && !site.hosts.includes(named) ? site.localHost : named;

  const mark = request.path.indexOf('?');
  const path = readPath(mark < 0 ? request.path : request.path.slice(0, mark));
  if (typeof path !== 'string') return ambiguous(`The path ${path.message}.`);
  const query = mark < 0 ? '' : request.path.slice(mark + 1);
  if (mark >= 0 && MAY_NAME_METHOD.test(query) && overridesMethod(query, method)) {
    return ambiguous('The query parameter _method overrides the method.');
  }

  const overriding = overridingHeader(request);
  if (overriding !== undefined) return ambiguous(`The header ${overriding} overrides the request line.`);
  const repeated = repeatedHeader(headers);
  if (repeated !== undefined) return ambiguous(`The request has more than one ${repeated} header.`);
  return { method, host, path, query, upgrade: Boolean(headers.upgrade) };
}
