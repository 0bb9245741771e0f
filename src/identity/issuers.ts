import { decodeJwt, type JSONWebKeySet, type JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { claimPath } from '../policy/claims.ts';
import type { Caller, Issuer, Policy, PolicySource } from '../policy/model.ts';
import { TOKEN_PREFIX } from '../protocol/names.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import { nameIn, trustDomainOf, workloadOf } from './claims.ts';
import { flawOfForm, refuseJwt } from './jwt.ts';
import { KeySet } from './key-set.ts';
import type { Workload } from './workload.ts';

const CACHE = { ttl: 60_000, ttlAutopurge: true, max: 10_000, maxSize: 8 * 1024 * 1024 };

interface Verified {
  readonly claims: JWTPayload;
  /** The keys that it was verified with. */
  readonly jwks: JSONWebKeySet;
}

/** Equal for as long as a reload leaves the issuer's keys where they were, so that it costs no fetch. */
const keySetId = ({ name, issuer, keys }: Issuer): string => JSON.stringify([name, issuer, keys]);

/** A JWT-SVID need not have `iss`: its trust domain is in `sub`. */
const claimsToBeFrom = (issuer: Issuer, claims: JWTPayload): boolean =>
  issuer.issuer === (issuer.kind === 'spiffe' ? trustDomainOf(claims.sub) : claims.iss);

/** Turns the credentials that the policy's issuers give out into workloads. */
export class Issuers {
  readonly #policy: PolicySource;
  readonly #log: Logger;
  readonly #verified = new LRUCache<string, Verified>({ ...CACHE, sizeCalculation: (_, key) => key.length });
  #keySets = new Map<string, KeySet>();
  #closed = false;

  constructor(policy: PolicySource, log: Logger) {
    this.#policy = policy;
    this.#log = log;
    this.#follow(policy.current);
    policy.onChange((next) => this.#follow(next));
  }

  /** Waits for one attempt at every issuer's keys. Throws if a local file is at fault, but not if an issuer is down. */
  async ready(): Promise<void> {
    await Promise.all([...this.#keySets.values()].map((keySet) => keySet.ready()));
  }

  async verify(credential: string): Promise<Workload | Refusal> {
    // Agents read these from files, which tend to end with a newline.
    const jwt = credential.trim();
    if (jwt.startsWith(TOKEN_PREFIX)) {
      return refuse('token_invalid', "This needs a JWT from the workload's issuer, not one that admitd signed.");
    }
    const flaw = flawOfForm(jwt);
    if (flaw) return refuse('token_invalid', `The JWT ${flaw}.`);
    let unverified: JWTPayload;
    try {
      unverified = decodeJwt(jwt);
    } catch (error) {
      return refuseJwt('The JWT', error);
    }
    const { issuers, site } = this.#policy.current;
    let refusal: Refusal | undefined;
    // Several can match: Kubernetes clusters all have the same `iss` unless they are told otherwise.
    for (const issuer of issuers.values()) {
      if (!claimsToBeFrom(issuer, unverified)) continue;
      const result = await this.#verifyFrom(issuer, jwt, site);
      if (!isRefusal(result)) return workloadOf(issuer, result.claims);
      if (!refusal || result.refused !== 'token_invalid') refusal = result;
    }
    return refusal ?? refuse('token_invalid', 'The JWT is not from an issuer that this site trusts.');
  }

  /** `spiffeId` must come from a certificate whose chain the edge has verified. */
  fromCertificate(spiffeId: string): Workload | Refusal {
    const claims = { sub: spiffeId };
    for (const issuer of this.#policy.current.issuers.values()) {
      if (issuer.kind === 'spiffe' && claimsToBeFrom(issuer, claims)) return workloadOf(issuer, claims);
    }
    return refuse('token_invalid', 'The client certificate has no SPIFFE ID in a trust domain that this site trusts.');
  }

  /**
   * A claim of one of the origin's own JWTs, or undefined if the JWT is not valid or lacks it. Throws if the issuer's
   * keys cannot be had: to answer undefined then would make one caller look like two.
   */
  async claimOf(jwt: string, caller: Extract<Caller, { claim: string }>): Promise<string | undefined> {
    const { issuers, site } = this.#policy.current;
    const issuer = issuers.get(caller.issuer);
    if (!issuer) return undefined;
    const result = await this.#verifyFrom(issuer, jwt, caller.audience ?? site);
    if (isRefusal(result)) {
      if (result.refused === 'unavailable') throw new Error(`the keys of issuer ${issuer.name} cannot be fetched`);
      return undefined;
    }
    const name = nameIn(result.claims, claimPath(caller.claim));
    return isRefusal(name) ? undefined : name;
  }

  close(): void {
    this.#closed = true;
    for (const keySet of this.#keySets.values()) keySet.close();
  }

  async #verifyFrom(issuer: Issuer, jwt: string, audience: string): Promise<{ claims: JWTPayload } | Refusal> {
    const keySet = this.#keySets.get(keySetId(issuer));
    if (!keySet) return refuse('token_invalid', 'This issuer signs in by client certificate only.');
    const { jwks } = keySet;
    const key = `${issuer.name} ${audience} ${jwt}`;
    const known = this.#verified.get(key);
    if (known?.jwks === jwks && Date.now() < (known.claims.exp ?? 0) * 1000) return known;

    // People write a site's URL with and without the final slash.
    const result = await keySet.verify(jwt, { audience: [audience, `${audience}/`] });
    if (isRefusal(result)) return result;
    if (!claimsToBeFrom(issuer, result.claims)) return refuse('token_invalid', 'The JWT is from another issuer.');
    this.#verified.set(key, { claims: result.claims, jwks });
    return result;
  }

  #follow({ issuers }: Policy): void {
    if (this.#closed) return;
    const before = this.#keySets;
    this.#keySets = new Map();
    for (const issuer of issuers.values()) {
      const id = keySetId(issuer);
      if (issuer.keys) this.#keySets.set(id, before.get(id) ?? new KeySet(issuer.keys, issuer.issuer, this.#log));
    }
    for (const [id, keySet] of before) if (!this.#keySets.has(id)) keySet.close();
  }
}
