// The `anonymous` section: what requests without a contract get on shared routes.
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { Anonymous } from './model.ts';
import { keyed, list, Mistake, mapping, nameSchema, scalar, section } from './shapes.ts';
import { countBetween, MAX_COUNT, rate } from './units.ts';

function readRange(typed: string): string | Mistake {
  const [, address = '', bits] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(typed) ?? [];
  // Node's test is the strict one: ipaddr.js would read 010.0.0.1 as octal.
  const family = isIP(address);
  const cidr = `${address}/${Number(bits ?? (family === 4 ? 32 : 128))}`;
  if (family === 0 || !ipaddr.isValidCIDR(cidr))
    return new Mistake('is not an address or a range such as 192.0.2.0/24');
  const network = (family === 4 ? ipaddr.IPv4 : ipaddr.IPv6).networkAddressFromCIDR(cidr);
  return `${network}/${ipaddr.parseCIDR(cidr)[1]}`;
}

const pool = mapping({
  ranges: list(scalar('a range such as 192.0.2.0/24', readRange), 10_000),
  rate: rate.describe('For the whole pool.'),
});

export const anonymousSchema = mapping({
  per_address: rate.optional().describe('For each client address, or IPv6 /64. Default 300/min.'),
  total: rate
    .optional()
    .describe("For all anonymous traffic outside the pools. Default 6000/min, or 20 addresses' worth."),
  trusted_proxies: countBetween(0, 16)
    .optional()
    .describe('How many proxies in front of Envoy add to X-Forwarded-For.'),
  pools: section(keyed(nameSchema, pool, 100), {}).describe('Named address ranges with a rate of their own.'),
}).transform(({ per_address, total, trusted_proxies = 0, pools }): Anonymous => {
  const perAddress = per_address ?? { count: 300, periodMs: 60_000 };
  const perMinute = perAddress.count * Math.ceil(60_000 / perAddress.periodMs);
  return {
    perAddress,
    total: total ?? { count: Math.min(MAX_COUNT, Math.max(6000, 20 * perMinute)), periodMs: 60_000 },
    trustedProxies: trusted_proxies,
    pools: Object.entries(pools).map(([name, settings]) => ({ name, ...settings })),
  };
});
