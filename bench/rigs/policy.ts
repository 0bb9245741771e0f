import type { Wiring } from '../../src/protocol/request.ts';

export const HOST = 'api.example.com';
export const SITE = `https://${HOST}`;
export const ISSUER = 'https://id.acme.example';
export const OFFER = 'work';

const PLENTY = 1_000_000_000;

/** Every kind of limit is set, so that each is checked, and is too high for any run to reach. */
export function benchPolicy(keysFile: string, wiring: Wiring, routes: readonly object[] = []): object {
  // A Check with no stream behind it keeps its slot for a whole lease, so many more are taken than requests are open.
  const slots = wiring === 'authz' ? {} : { in_flight: 10_000_000 };
  const ceiling = {
    ...slots,
    requests: `${PLENTY}/d`,
    mutations: `${PLENTY}/d`,
    contracts: PLENTY,
    negotiations: `${PLENTY}/min`,
    tokens: `${PLENTY}/min`,
  };
  return {
    site: SITE,
    issuers: [{ name: 'acme', issuer: ISSUER, keys: keysFile, task_claim: 'task' }],
    routes: [
      { prefix: '/status', access: 'public' },
      { prefix: '/search', methods: ['POST'], class: 'read' },
      { prefix: '/docs/export', cost: 10 },
      ...routes,
    ],
    offers: {
      [OFFER]: {
        issuers: ['acme'],
        scope: [{ methods: ['GET', 'HEAD'], prefix: '/docs' }, { prefix: '/orders' }, { path: '/mcp' }],
        budget: { ...slots, requests: PLENTY, mutations: PLENTY, rate: '10000000/s' },
        ttl: '1h',
        approval: 'auto',
      },
    },
    anonymous: { per_address: '10000000/s', total: '10000000/s' },
    limits: { workload: ceiling, subject: ceiling, tenant: { ...ceiling, stored: '16GiB' } },
  };
}

export const pathOfRoute = (n: number): string => `/docs/v${n % 3}/group-${n % 97}/resource-${n}`;

/** Routes of several shapes, all under /docs, as a large API's description would give them. */
export function manyRoutes(count: number): object[] {
  return Array.from({ length: count }, (_, n) => {
    const resource = pathOfRoute(n);
    if (n % 4 === 0) return { prefix: resource, cost: 2 };
    if (n % 4 === 1) return { path: `${resource}/*/details`, methods: ['GET'], cost: 3 };
    if (n % 4 === 2) return { path: `${resource}/query`, methods: ['POST'], class: 'read' };
    return { prefix: resource, methods: ['POST', 'PATCH'], idempotency: 'required' };
  });
}
