// Flags that `dev` and `envoy-config` share.
import { InvalidArgumentError, Option } from 'commander';
import { WIRINGS } from '../protocol/request.ts';

export const wiringOption = (): Option =>
  new Option('--wiring <filters>', 'ext_authz and ext_proc, or one alone; the same as for serve')
    .choices(WIRINGS)
    .env('ADMITD_WIRING')
    .default('both');

export function wholeNumber(least: number, most: number): (typed: string) => number {
  return (typed) => {
    if (/^\d+$/.test(typed) && Number(typed) >= least && Number(typed) <= most) return Number(typed);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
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
