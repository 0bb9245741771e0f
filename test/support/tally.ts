import type { Reply } from './http.ts';

/** How many replies there were of each reason or, where they gave none, of each status. */
export function tally(replies: readonly Reply[]) {
  const counts: Record<string, number> = {};
  for (const { status, json } of replies) counts[json?.reason ?? status] = (counts[json?.reason ?? status] ?? 0) + 1;
  return counts;
}
