import { InvalidArgumentError, Option } from 'commander';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** An option that can also be given as `ADMITD_` and its name. */
export function setting(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`ADMITD_${option.name().toUpperCase().replaceAll('-', '_')}`);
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
