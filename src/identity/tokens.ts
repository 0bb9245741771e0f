import { randomBytes } from 'node:crypto';
import { errors } from 'jose';
import type { PolicySource } from '../policy/model.ts';
import type { OperationClass, ScopeEntry } from '../protocol/contract.ts';
import { PATHS } from '../protocol/names.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { Binding, Grant, VerifiedGrant } from './grant.ts';
import { flawOfForm, MAX_JWT_BYTES, refuseJwt } from './jwt.ts';
import type { SigningKeys } from './signing-keys.ts';

/** Not shortened to the contract's expiry: a token that outlives its contract lets the refusal name the real cause. */
export const TOKEN_LIFETIME_S = 300;

const TOKEN_TYPE = 'at+jwt';
const ASSERTION_TYPE = 'admitd-child+jwt';

/** A Grant as claims, beside RFC 9068's own. */
type TokenClaims = {
  sub: string;
  /** The contract. */
  client_id: string;
  /** The classes. */
  scope: string;
  exp: number;
  offer: string;
  /** The contract's scope. */
  allow: readonly ScopeEntry[];
  ancestors?: readonly string[];
  name?: string;
  cnf?: { jkt: string };
  /** Kept out of `cnf`, where OAuth libraries refuse a member that they do not know. */
  spiffe_id?: string;
};

function bindingOf({ cnf, spiffe_id }: TokenClaims): Binding | undefined {
  return cnf ?? (spiffe_id === undefined ? undefined : { spiffeId: spiffe_id });
}

function grantOf(claims: TokenClaims): VerifiedGrant {
  return {
    contract: claims.client_id,
    ancestors: claims.ancestors ?? [],
    workload: claims.sub,
    offer: claims.offer,
    name: claims.name,
    scope: claims.allow,
    classes: claims.scope.split(' ') as OperationClass[],
    binding: bindingOf(claims),
    expiresAt: claims.exp * 1000,
  };
}

export interface TokenRefusal extends Refusal {
  /** What the token said, if its only flaw is its age. */
  readonly expired?: VerifiedGrant;
}

/** The JWTs that admitd signs: access tokens and child assertions. Each has a type and an audience of its own. */
export class Tokens {
  readonly #keys: SigningKeys;
  readonly #policy: PolicySource;

  constructor(keys: SigningKeys, policy: PolicySource) {
    this.#keys = keys;
    this.#policy = policy;
  }

  async issue(grant: Grant): Promise<{ token: string; expiresInS: number }> {
    const { site } = this.#policy.current;
    const { binding } = grant;
    const iat = Math.floor(Date.now() / 1000);
    const claims: TokenClaims = {
      sub: grant.workload,
      client_id: grant.contract,
      scope: grant.classes.join(' '),
      exp: iat + TOKEN_LIFETIME_S,
      offer: grant.offer,
      allow: grant.scope,
      ancestors: grant.ancestors.length > 0 ? grant.ancestors : undefined,
      name: grant.name,
      ...(binding && ('jkt' in binding ? { cnf: { jkt: binding.jkt } } : { spiffe_id: binding.spiffeId })),
    };
    const jti = randomBytes(12).toString('base64url');
    const token = await this.#keys.sign(TOKEN_TYPE, { iss: site, aud: site, iat, jti, ...claims });
    if (token.length > MAX_JWT_BYTES) {
      throw new Error(`the scope of contract ${grant.contract} makes a token of more than ${MAX_JWT_BYTES} bytes`);
    }
    return { token, expiresInS: TOKEN_LIFETIME_S };
  }

  /** Only one string verifies for each token, so the string is safe as a cache key. */
  async verify(token: string): Promise<VerifiedGrant | TokenRefusal> {
    const claims = await this.#open<TokenClaims>('The token', token, TOKEN_TYPE, '');
    if (!isRefusal(claims)) return grantOf(claims);
    const { expiredClaims, ...refusal } = claims;
    return expiredClaims ? { ...refusal, expired: grantOf(expiredClaims) } : refusal;
  }

  /** `untilMs` is in milliseconds since the epoch. */
  issueAssertion(childId: string, untilMs: number): Promise<string> {
    const { site } = this.#policy.current;
    const claims = { iss: site, aud: site + PATHS.api, sub: childId, exp: Math.ceil(untilMs / 1000) };
    return this.#keys.sign(ASSERTION_TYPE, claims);
  }

  async verifyAssertion(jwt: string): Promise<{ child: string } | Refusal> {
    // A parent may hand it over in a file, which tends to end with a newline.
    const claims = await this.#open<{ sub: string }>('The assertion', jwt.trim(), ASSERTION_TYPE, PATHS.api);
    return isRefusal(claims) ? claims : { child: claims.sub };
  }

  async #open<Claims>(
    what: string,
    jwt: string,
    typ: string,
    audiencePath: string,
  ): Promise<Claims | (Refusal & { expiredClaims?: Claims })> {
    const flaw = flawOfForm(jwt);
    if (flaw) return refuse('token_invalid', `${what} ${flaw}.`);
    const { site } = this.#policy.current;
    try {
      return await this.#keys.verify<Claims>(jwt, { typ, issuer: site, audience: site + audiencePath });
    } catch (error) {
      // jose looks at the time last, after the signature and every other claim.
      const expiredClaims = error instanceof errors.JWTExpired ? (error.payload as Claims) : undefined;
      return { ...refuseJwt(what, error), expiredClaims };
    }
  }
}
