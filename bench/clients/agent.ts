// What an agent does at the agent API.
import { JWT_BEARER_GRANT, PATHS } from '../../src/protocol/names.ts';
import { OFFER } from '../rigs/policy.ts';
import type { Site } from '../rigs/site.ts';
import { type HttpRequest, postJson } from './http.ts';

export interface Agreed {
  readonly id: string;
  /** The workload's JWT, or a child's assertion. */
  readonly credential: string;
}

export interface Admitted extends Agreed {
  readonly token: string;
}

export async function negotiate(site: Site, terms: object = {}): Promise<Agreed> {
  const credential = await site.newWorkload();
  const body = { offer: OFFER, purpose: 'Index the documentation', ...terms };
  const { id } = await site.agentApi.json(postJson(PATHS.contracts, credential, body), 201);
  return { id, credential };
}

export async function delegate(site: Site, parent: Agreed): Promise<Agreed> {
  const request = postJson(`${PATHS.contracts}/${parent.id}/children`, parent.credential, { purpose: 'One section' });
  const { id, assertion } = await site.agentApi.json(request, 201);
  return { id, credential: assertion };
}

export function tokenRequest(form: Record<string, string>, headers?: Record<string, string>): HttpRequest {
  return {
    method: 'POST',
    path: PATHS.token,
    headers: { 'content-type': 'application/x-www-form-urlencoded', ...headers },
    body: new URLSearchParams({ grant_type: JWT_BEARER_GRANT, ...form }).toString(),
  };
}

export async function withToken(
  site: Site,
  agreed: Agreed,
  scope = 'read',
  headers?: Record<string, string>,
): Promise<Admitted> {
  const request = tokenRequest({ assertion: agreed.credential, contract: agreed.id, scope }, headers);
  const { access_token: token } = await site.agentApi.json(request);
  if (typeof token !== 'string') throw new Error('the token endpoint gave no token');
  return { ...agreed, token };
}

/** A new workload's contract, and a token for it. */
export async function admit(site: Site, terms: object = {}, scope = 'read'): Promise<Admitted> {
  return withToken(site, await negotiate(site, terms), scope);
}
