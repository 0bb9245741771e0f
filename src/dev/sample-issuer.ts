import type { JWTPayload } from 'jose';
import { isLoopback, readHost } from '../policy/host.ts';
import type { Issuer, Policy, PolicySource } from '../policy/model.ts';
import { serveLocally } from './local-server.ts';
import type { Signer } from './signer.ts';

function setClaim(claims: Record<string, unknown>, [name, ...rest]: readonly string[], value: string): void {
  if (name === undefined) return;
  claims[name] = rest.length === 0 ? value : (claims[name] ?? Object.create(null));
  setClaim(claims[name] as Record<string, unknown>, rest, value);
}

/** `sub`, `task` and `tenant` go where the issuer keeps them. Any other parameter is a claim of that name. */
function claimsFor(policy: Policy, issuer: Issuer, query: URLSearchParams): JWTPayload {
  const subject = issuer.kind === 'spiffe' ? `${issuer.issuer}/sample-agent` : 'sample-agent';
  const { issuer: _, sub = subject, task = 'task-1', tenant = 'sample-tenant', ...others } = Object.fromEntries(query);
  const claims = Object.assign(Object.create(null), { iss: issuer.issuer, aud: policy.site, sub });
  setClaim(claims, issuer.taskClaim ?? [], task);
  setClaim(claims, issuer.tenantClaim ?? [], tenant);
  return { ...claims, ...others };
}

/** Gives anyone on this machine a workload JWT of any of the policy's issuers. Returns the URL to GET. */
export async function startSampleIssuer(signer: Signer, source: Pick<PolicySource, 'current'>): Promise<string> {
  const base = await serveLocally(async ({ url = '', headers }, response) => {
    const answer = (status: number, text: string): void =>
      void response.writeHead(status, { 'content-type': 'text/plain', 'x-content-type-options': 'nosniff' }).end(text);
    // A web page could otherwise reach it under a name of its own.
    if (!isLoopback(readHost(headers.host ?? '') ?? '')) return answer(403, 'Ask by a loopback address.\n');
    const [, path, search] = /^([^?]*)(.*)$/.exec(url) ?? [];
    if (path !== '/jwt') return answer(404, 'GET /jwt?issuer=NAME&sub=SUBJECT&task=TASK&tenant=TENANT\n');

    const query = new URLSearchParams(search);
    const names = [...source.current.issuers.keys()];
    const issuer = source.current.issuers.get(query.get('issuer') ?? names[0] ?? '');
    if (!issuer) return answer(400, `The policy has no such issuer. It has: ${names.join(', ') || 'none'}.\n`);
    try {
      answer(200, await signer.sign(claimsFor(source.current, issuer, query)));
    } catch (error) {
      answer(400, `${(error as Error).message}\n`);
    }
  });
  return `${base}/jwt`;
}
