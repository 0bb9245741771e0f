// The `issuers` section.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { z } from 'zod';
import { claimPath, claimSchema } from './claims.ts';
import { isLoopback } from './host.ts';
import type { Issuer, KeySource } from './model.ts';
import { Mistake, mapping, nameSchema, oneOf, type Report, scalar, text } from './shapes.ts';
import { defined } from './terms.ts';

const MAX_LOCATION_LENGTH = 2048;
const POD_UID = ['kubernetes.io', 'pod', 'uid'];
const IN_CLUSTER_ISSUER = /^https:\/\/kubernetes\.default\.svc(\.cluster\.local)?$/;
const IN_CLUSTER_KEYS = {
  url: 'https://kubernetes.default.svc/openid/v1/jwks',
  discover: false,
  caFile: '/var/run/secrets/kubernetes.io/serviceaccount/ca.crt',
  tokenFile: '/var/run/secrets/kubernetes.io/serviceaccount/token',
};

/** Whoever can change the keys on their way can sign in as anyone. */
function flawOfKeysUrl(typed: string): string | undefined {
  const url = URL.parse(typed);
  if (!url) return 'is not a URL';
  if (url.protocol === 'file:') return 'is a file: give its path, without file://';
  if (url.username || url.password) return 'must not hold a password: use `token_file`';
  const isSafe = url.protocol === 'https:' || (url.protocol === 'http:' && isLoopback(url.hostname));
  return isSafe ? undefined : 'must be an https URL, unless it is on loopback';
}

const DISCOVERY = '/.well-known/openid-configuration';

const isUrl = (typed: string): boolean => /^[a-z][a-z0-9+.-]+:\/\//i.test(typed);

export const issuerSchema = mapping({
  name: nameSchema.describe('How offers, workload names and events refer to it.'),
  kind: oneOf(['oidc', 'kubernetes', 'spiffe'], { k8s: 'kubernetes' }).optional(),
  issuer: text('the `iss` of its JWTs', MAX_LOCATION_LENGTH).optional().describe('The `iss` of its JWTs.'),
  trust_domain: scalar('a trust domain', readTrustDomain).optional().describe('For SPIFFE, such as example.org.'),
  keys: text('a file or a URL', MAX_LOCATION_LENGTH)
    .optional()
    .describe('A JWKS or SPIFFE bundle, as a file or URL. Left out: OIDC discovery; for SPIFFE, certificates only.'),
  ca_file: text('a file', MAX_LOCATION_LENGTH).optional().describe('The CA of the server that has the keys.'),
  token_file: text('a file', MAX_LOCATION_LENGTH).optional().describe('A bearer token for fetching the keys.'),
  task_claim: claimSchema.optional().describe('The claim that tells one running task from another.'),
  tenant_claim: claimSchema.optional().describe('The claim that names the organisation.'),
});

export type IssuerEntry = z.output<typeof issuerSchema>;

function readTrustDomain(typed: string): string | Mistake {
  const domain = /^(?:spiffe:\/\/)?([a-z0-9._-]+)\/?$/.exec(typed.toLowerCase())?.[1];
  return domain ? `spiffe://${domain}` : new Mistake('is not a trust domain such as example.org');
}

export function buildIssuer(entry: IssuerEntry, index: number, folder: string, report: Report): Issuer {
  const fail = (key: string, message: string): void => report.error(['issuers', index, key], message);
  const warn = (key: string, message: string): void => report.warn(['issuers', index, key], message);
  const isSpiffe = entry.trust_domain !== undefined || entry.issuer?.startsWith('spiffe://');
  const kind = entry.kind ?? (isSpiffe ? 'spiffe' : 'oidc');

  function identifier(): string {
    if (kind === 'spiffe') {
      const domain = entry.trust_domain ?? readTrustDomain(entry.issuer ?? '');
      if (domain instanceof Mistake) fail('trust_domain', 'is required: give a trust domain such as example.org');
      if (entry.trust_domain && entry.issuer) fail('issuer', 'has no use beside `trust_domain`: remove it');
      return domain instanceof Mistake ? '' : domain;
    }
    if (entry.trust_domain) fail('trust_domain', 'is for `kind: spiffe` only');
    if (!entry.issuer && kind === 'oidc') fail('issuer', 'is required: give the `iss` of its JWTs');
    if (entry.issuer?.endsWith(DISCOVERY)) fail('issuer', `must be the \`iss\` of its JWTs: leave out ${DISCOVERY}`);
    return entry.issuer ?? (kind === 'kubernetes' ? 'https://kubernetes.default.svc.cluster.local' : '');
  }

  function file(key: 'keys' | 'ca_file' | 'token_file'): string | undefined {
    const path = entry[key] && resolve(folder, entry[key]);
    if (path && !existsSync(path))
      warn(key, `there is no file ${JSON.stringify(entry[key])} here; admitd needs it to start`);
    return path;
  }

  function keySource(issuer: string): KeySource | undefined {
    const url = entry.keys ?? (kind === 'spiffe' ? '' : issuer);
    if (url === '' || (entry.keys && !isUrl(url))) {
      for (const key of ['ca_file', 'token_file'] as const)
        if (entry[key]) fail(key, 'has a use only when keys come from a URL');
      return entry.keys ? { file: file('keys') ?? '' } : undefined;
    }
    const access = defined({ caFile: file('ca_file'), tokenFile: file('token_file') });
    if (kind === 'kubernetes' && !entry.keys && IN_CLUSTER_ISSUER.test(issuer))
      return { ...IN_CLUSTER_KEYS, ...access };
    const flaw = flawOfKeysUrl(url);
    if (flaw && entry.keys) fail('keys', flaw);
    else if (flaw) fail('issuer', `${flaw}, so its keys cannot be discovered: give \`keys\``);
    return { url, discover: !entry.keys || url.endsWith(DISCOVERY), ...access };
  }

  const issuer = identifier();
  const keys = keySource(issuer);
  for (const key of ['task_claim', 'tenant_claim'] as const) {
    const claim = entry[key];
    if (claim && kind === 'spiffe' && !keys) fail(key, 'needs JWTs, as a certificate has no claims: give `keys`');
    if (claim && /^\w+(\.\w+)+$/.test(claim)) {
      warn(key, `is read as one claim with dots in its name; a nested one is /${claim.replaceAll('.', '/')}`);
    }
  }
  const taskClaim = entry.task_claim ? claimPath(entry.task_claim) : kind === 'kubernetes' ? POD_UID : undefined;
  const tenantClaim = entry.tenant_claim ? claimPath(entry.tenant_claim) : undefined;
  return defined({ name: entry.name, kind, issuer, keys, taskClaim, tenantClaim });
}
