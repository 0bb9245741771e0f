// What an operator does at the operator API.
import type { Site } from '../rigs/site.ts';
import { bearer, postJson } from './http.ts';

export function view(site: Site, path: string): Promise<any> {
  return site.operatorApi.json({ path, headers: bearer(site.stack.operatorToken) });
}

export function change(site: Site, id: string, action: string, terms: object = {}): Promise<any> {
  const body = { reason: 'Benchmark', ...terms };
  return site.operatorApi.json(postJson(`/v1/contracts/${id}/${action}`, site.stack.operatorToken, body));
}

export async function revoke(site: Site, id: string): Promise<void> {
  const { state } = await change(site, id, 'revoke');
  if (state !== 'revoked') throw new Error(`the revoked contract is ${state}`);
}
