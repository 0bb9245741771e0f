import type { IdempotencyRules, KeyRoute } from './model.ts';
import { kindOf } from './resolve.ts';
import { type RouteTable, specificity } from './route-table.ts';
import { KEY_SETTINGS, type Route } from './routes.ts';

const WRITES = ['POST', 'PATCH', 'PUT', 'DELETE'];
const BEARS_ON_KEYS = ['idempotency', 'access', 'mcp', ...KEY_SETTINGS] as const;
const WHOLE_SITE: Route = { index: -1, match: { prefix: '/' }, settings: {}, nested: [] };

/** Flattens what routes inherit from each other, so that a client need only find the first entry that matches. */
export function keyRoutesOf(routes: readonly Route[], table: RouteTable): KeyRoute[] {
  const bearing = routes
    .filter(({ settings }) => BEARS_ON_KEYS.some((key) => settings[key] !== undefined))
    .sort((a, b) => Number(specificity(a) > specificity(b)) - Number(specificity(a) < specificity(b)));
  return [...bearing, WHOLE_SITE].flatMap((route) => {
    const alike = new Map<string | undefined, { methods: string[]; rules?: IdempotencyRules }>();
    for (const method of (route.methods ?? WRITES).filter((name) => kindOf(name, false) !== 'safe')) {
      const rules = table.rulesOf({ ...route, methods: [method] }).idempotency;
      const text = JSON.stringify(rules);
      alike.set(text, { methods: [...(alike.get(text)?.methods ?? []), method], rules });
    }
    return [...alike.values()].map(({ methods, rules }) => ({ match: { ...route.match, methods }, rules }));
  });
}
