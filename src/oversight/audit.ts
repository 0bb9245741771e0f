import type { Change } from '../contracts/service.ts';
import { tenantTag } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import type { Store } from '../redis/store.ts';
import { allTenants, forEachTenant } from '../redis/tenants.ts';

export const auditStreams = (tag: string): string[] => [keys.audit(tag), keys.ownAudit(tag)];

/** The newest changes of one tenant or of all, newest first. */
export async function readAudit(store: Store, tenant: string | undefined, limit: number): Promise<Change[]> {
  let newest: { readonly at: number; readonly json: string }[] = [];
  const tags = tenant === undefined ? await allTenants(store) : [tenantTag(tenant)];
  await forEachTenant(tags.flatMap(auditStreams), async (stream) => {
    // Once the list is full, only what would displace its last entry is fetched.
    const entries = await store.client.xrevrange(stream, '+', newest[limit - 1]?.at ?? '-', 'COUNT', limit);
    const own = entries.map(([id, [, json = '']]) => ({ at: Number.parseInt(id, 10), json }));
    if (own.length > 0) newest = [...newest, ...own].sort((a, b) => b.at - a.at).slice(0, limit);
  });
  return newest.map(({ at, json }) => ({ ...JSON.parse(json), time: new Date(at).toISOString() }) as Change);
}
