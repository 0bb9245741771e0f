import { getHeapStatistics } from 'node:v8';
import { LRUCache } from 'lru-cache';
import type { VerifiedGrant } from '../identity/grant.ts';
import type { SigningKeys } from '../identity/signing-keys.ts';
import { TOKEN_LIFETIME_S, type Tokens } from '../identity/tokens.ts';
import { namesOf } from '../identity/workload.ts';
import type { PolicySource } from '../policy/model.ts';
import { HEADERS, TOKEN_PREFIX } from '../protocol/names.ts';
import { isRefusal, type Refusal } from '../protocol/reasons.ts';
import type { RequestHeaders } from '../protocol/request.ts';
import { type Chain, chainOf } from './chain.ts';

/** The sender of a verified token, with all that follows from the token alone. The token may have expired. */
export interface Bearer {
  /** The header's value. */
  readonly credential: string;
  readonly grant: VerifiedGrant;
  readonly issuer: string;
  readonly tenant: string;
  readonly chain: Chain;
  /** Set once the contract is known to be over for good. This is the only part of a contract's state that is cached. */
  over?: Refusal;
}

const MAX_TOKENS = 200_000;
/** Agents can mint tokens at will, so the cache must fit whatever heap the process was given. */
const MAX_CACHE_BYTES = Math.floor(getHeapStatistics().heap_size_limit / 3);
/** The heap that a cached token takes for each of its characters, measured with a large scope. */
const BYTES_PER_CHARACTER = 2.5;
/** Short, because a token signed with a new key can arrive just before the key does. */
const REFUSAL_TTL_MS = 500;
const OWN_AUTHORIZATION = new RegExp(`^(?:\\w+ +)?${TOKEN_PREFIX}`);

export const isOwnAuthorization = (value: string | undefined): boolean =>
  value !== undefined && OWN_AUTHORIZATION.test(value);

/** The value of the header that carries admitd's token, if one does. */
export function credentialOf(headers: RequestHeaders): string | undefined {
  return headers[HEADERS.token] || (isOwnAuthorization(headers.authorization) ? headers.authorization : undefined);
}

export const tokenOf = (credential: string): string => credential.replace(/^(?:bearer|dpop) +/i, '');

/** A token ends in its signature, which finds it as well as the whole would, and is quicker to hash. */
const tailOf = (credential: string): string => credential.slice(-16);

/** Verifies each token once. A signature costs more than all the rest of a decision. */
export class Bearers {
  readonly #tokens: Tokens;
  readonly #verified = new LRUCache<string, Bearer>({
    max: MAX_TOKENS,
    maxSize: MAX_CACHE_BYTES,
    sizeCalculation: ({ credential }) => Math.ceil(BYTES_PER_CHARACTER * credential.length),
  });
  readonly #refused = new LRUCache<string, Refusal>({ max: 256, ttl: REFUSAL_TTL_MS });
  readonly #verifying = new Map<string, Promise<Bearer | Refusal>>();
  readonly #purger = setInterval(() => this.#purge(), (TOKEN_LIFETIME_S * 1000) / 5).unref();

  constructor(tokens: Tokens, keys: SigningKeys, policy: PolicySource) {
    this.#tokens = tokens;
    let { site } = policy.current;
    policy.onChange((next) => {
      if (next.site !== site) this.#verified.clear();
      site = next.site;
    });
    keys.onWithdrawal(() => this.#verified.clear());
  }

  /** What is already known of a credential. */
  recall(credential: string): Bearer | Refusal | undefined {
    const bearer = this.#verified.get(tailOf(credential));
    return bearer?.credential === credential ? bearer : this.#refused.get(credential);
  }

  verify(credential: string): Promise<Bearer | Refusal> {
    const pending =
      this.#verifying.get(credential) ?? this.#verify(credential).finally(() => this.#verifying.delete(credential));
    this.#verifying.set(credential, pending);
    return pending;
  }

  close(): void {
    clearInterval(this.#purger);
  }

  async #verify(credential: string): Promise<Bearer | Refusal> {
    const result = await this.#tokens.verify(tokenOf(credential));
    const grant = (isRefusal(result) && result.expired) || result;
    if (isRefusal(grant)) {
      this.#refused.set(credential, grant);
      return grant;
    }
    const { issuer, tenant } = namesOf(grant.workload);
    const bearer = { credential, grant, issuer, tenant, chain: chainOf(grant), over: undefined };
    this.#verified.set(tailOf(credential), bearer);
    return bearer;
  }

  #purge(): void {
    const now = Date.now();
    for (const [tail, { grant }] of [...this.#verified.entries()]) {
      if (grant.expiresAt <= now) this.#verified.delete(tail);
    }
  }
}
