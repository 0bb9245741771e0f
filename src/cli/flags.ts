// Options and value readers that several commands share.
import { InvalidArgumentError, Option } from 'commander';
import { WIRINGS } from '../protocol/request.ts';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** An option that can also be given as `ADMITD_` and its name. */
export function setting(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`ADMITD_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

/** Puts the flags' names before an error that would not say which of them it is about. */
export async function naming<T>(flags: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw new Error(`${flags}: ${(error as Error).message}`);
  }
}

/** A port alone stays on loopback. */
export function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new InvalidArgumentError('Write it as HOST:PORT, such as 0.0.0.0:9001 or [::]:9001.');
  return { host: bracketed ?? (plain || '127.0.0.1'), port: Number(port) };
}

export const formatAddress = ({ host, port }: Address): string => `${host.includes(':') ? `[${host}]` : host}:${port}`;

export function listener(name: string, description: string, port: number): Option {
  const address = { host: '127.0.0.1', port };
  return setting(`--${name} <host:port>`, description).argParser(parseAddress).default(address, formatAddress(address));
}

export const wiringOption = (): Option =>
  setting('--wiring <filters>', "which of Envoy's filters call admitd: ext_authz and ext_proc, or one alone")
    .choices(WIRINGS)
    .default('both');

export function wholeNumber(least: number, most = Number.POSITIVE_INFINITY): (typed: string) => number {
  const range = Number.isFinite(most) ? `from ${least} to ${most}` : `of ${least} or more`;
  return (typed) => {
    if (/^\d+$/.test(typed.trim()) && Number(typed) >= least && Number(typed) <= most) return Number(typed);
    throw new InvalidArgumentError(`Give a whole number ${range}.`);
  };
}

/** The API takes a bare number for seconds, so `--ttl 30`, meant as minutes, would end a contract for good. */
export function withUnit(typed: string): string {
  if (/[a-z]/i.test(typed)) return typed;
  throw new InvalidArgumentError('Give a number and a unit, such as 90s, 30m, 2h or 7d.');
}

/** `localhost:3000` will do for `http://localhost:3000`. */
export function parseOrigin(typed: string): URL {
  const url = URL.parse(typed.includes('://') ? typed : `http://${typed}`);
  if (!url || !/^https?:$/.test(url.protocol) || /^\d+$/.test(typed)) {
    throw new InvalidArgumentError('Give an http or https URL, such as http://localhost:3000.');
  }
  if (url.href !== `${url.origin}/`) {
    throw new InvalidArgumentError(`Requests keep their own paths, so give the origin alone: ${url.origin}`);
  }
  return url;
}
