import { hash, timingSafeEqual } from 'node:crypto';
import type { JWTPayload } from 'jose';
import type { Logger } from 'pino';
import { KeySet } from '../../identity/key-set.ts';
import { claimAt } from '../../policy/claims.ts';
import type { KeySource } from '../../policy/model.ts';
import { ROLES, type Role } from '../../protocol/oversight.ts';
import { isRefusal, type Refusal, refuse } from '../../protocol/reasons.ts';

export interface Operator {
  /** The actor of the changes that they make. */
  readonly name: string;
  readonly role: Role;
  /** When their JWT expires, in milliseconds since the epoch. */
  readonly expiresAt?: number;
}

export interface NamedToken extends Operator {
  readonly token: string;
}

/** An OpenID provider whose JWTs sign operators in. */
export interface Provider {
  readonly issuer: string;
  readonly audience: string;
  readonly keys: KeySource;
  /** A path into the claims, to a string or a list of strings. */
  readonly roleClaim: readonly string[];
  readonly roles: readonly { readonly role: Role; readonly value: string }[];
}

// Digests all have one length, so the time that a comparison takes says nothing of a token's length either.
const digest = (token: string): Buffer => hash('sha256', token, 'buffer');

function roleOf(claims: JWTPayload, { roleClaim, roles }: Provider): Role | undefined {
  const values: unknown[] = [claimAt(claims, roleClaim)].flat();
  return ROLES.findLast((role) => roles.some((grant) => grant.role === role && values.includes(grant.value)));
}

/** Turns a Bearer credential into an operator. */
export class Operators {
  readonly #tokens: readonly { readonly digest: Buffer; readonly operator: Operator }[];
  readonly #provider?: Provider & { readonly keySet: KeySet };

  constructor(tokens: readonly NamedToken[], provider: Provider | undefined, log: Logger) {
    this.#tokens = tokens.map(({ token, name, role }) => ({ digest: digest(token), operator: { name, role } }));
    this.#provider = provider && { ...provider, keySet: new KeySet(provider.keys, provider.issuer, log) };
  }

  async ready(): Promise<void> {
    await this.#provider?.keySet.ready();
  }

  async signIn(credential: string): Promise<Operator | Refusal> {
    const given = digest(credential);
    const [known] = this.#tokens.filter((token) => timingSafeEqual(token.digest, given));
    if (known) return known.operator;

    const provider = this.#provider;
    if (!provider || !credential.includes('.')) return refuse('token_invalid', 'This is not an operator token.');
    const verified = await provider.keySet.verify(credential, { issuer: provider.issuer, audience: provider.audience });
    if (isRefusal(verified)) return verified;

    const { claims } = verified;
    if (typeof claims.sub !== 'string') return refuse('token_invalid', 'The JWT has no "sub" claim.');
    const role = roleOf(claims, provider);
    if (!role) return refuse('forbidden', `The JWT's "${provider.roleClaim.join('.')}" claim gives no role here.`);
    // At some providers people can type in any address, and so could sign their changes with a colleague's.
    const name = claims.email_verified === true && typeof claims.email === 'string' ? claims.email : claims.sub;
    // No token's name has a colon, so nobody's JWT can pass for a token, or for admitd.
    return { name: `oidc:${name}`, role, expiresAt: Number(claims.exp) * 1000 };
  }

  close(): void {
    this.#provider?.keySet.close();
  }
}
