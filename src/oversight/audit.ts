import type { Change } from '../contracts/service.ts';
import { keys } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { forEachTenant, tenantsSince } from './tenants.ts';

/** The newest changes over all tenants, newest first. */
export async function auditAll(store: Store, limit: number): Promise<Change[]> {
  let newest: { readonly at: number; readonly json: string }[] = [];
  await forEachTenant(await tenantsSince(store, 0), async (tag) => {
    // Once the list is full, only what would displace its last entry is fetched.
    const entries = await store.client.xrevrange(keys.audit(tag), '+', newest[limit - 1]?.at ?? '-', 'COUNT', limit);
    const own = entries.map(([id, [, json = '']]) => ({ at: Number.parseInt(id, 10), json }));
    if (own.length > 0) newest = [...newest, ...own].sort((a, b) => b.at - a.at).slice(0, limit);
  });
  return newest.map(({ at, json }) => ({ ...JSON.parse(json), time: new Date(at).toISOString() }) as Change);
}
