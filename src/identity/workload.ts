import { unescape as unescapePart } from 'node:querystring';

/**
 * Who a contract belongs to. Each name holds the one above it (`issuer:tenant/sub#task`), is unique across issuers,
 * and is printable ASCII, so it can stand in a header as it is.
 */
export interface Names {
  readonly issuer: string;
  readonly tenant: string;
  readonly subject: string;
  readonly workload: string;
}

/** A workload that has proved who it is. */
export interface Workload extends Names {
  readonly sub: string;
  readonly claims: Readonly<Record<string, unknown>>;
}

const percent = (text: string): string => Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&');
const escapePart = (text: string): string => text.replace(/[^!-~]+|[%#,]/g, percent);

export function nameWorkload(issuer: string, sub: string, parts: { tenant?: string; task?: string } = {}): Names {
  const tenant = parts.tenant === undefined ? issuer : `${issuer}:${escapePart(parts.tenant).replaceAll('/', '%2F')}`;
  const subject = `${tenant}/${escapePart(sub)}`;
  const workload = parts.task === undefined ? subject : `${subject}#${escapePart(parts.task)}`;
  return { issuer, tenant, subject, workload };
}

/** The names that a workload's name holds. Given a subject or a tenant, the names below it are that name again. */
export function namesOf(workload: string): Names {
  const before = (mark: RegExp): string => workload.split(mark, 1)[0] ?? '';
  return { issuer: before(/[:/]/), tenant: before(/\//), subject: before(/#/), workload };
}

/** The reverse of `nameWorkload`, for a name at any level. A part that it lacks is empty. */
export function partsOf(name: string): { tenant: string; sub: string; task: string } {
  const [, tenant = '', sub = '', task = ''] = /^[^:/]*:?([^/]*)\/?([^#]*)#?(.*)$/.exec(name) ?? [];
  return { tenant: unescapePart(tenant), sub: unescapePart(sub), task: unescapePart(task) };
}
