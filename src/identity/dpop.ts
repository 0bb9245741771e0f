import { hash } from 'node:crypto';
import {
  type CryptoKey,
  calculateJwkThumbprint,
  decodeProtectedHeader,
  EmbeddedJWK,
  errors,
  type JWTPayload,
  jwtVerify,
} from 'jose';
import { LRUCache } from 'lru-cache';
import type { PolicySource } from '../policy/model.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { EdgeRequest } from '../protocol/request.ts';
import { digestId, uniqueId } from '../redis/ids.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import type { Binding } from './grant.ts';
import { namesRequest } from './htu.ts';
import { CLOCK_TOLERANCE_S, flawOf, flawOfForm, PUBLIC_KEY_ALGORITHMS } from './jwt.ts';

export const PROOF_ALGORITHMS = PUBLIC_KEY_ALGORITHMS;

/** How far a proof's `iat` may be from Redis's clock, either way. */
const WINDOW_S = 60;
const CHECKS = { typ: 'dpop+jwt', algorithms: PROOF_ALGORITHMS, clockTolerance: CLOCK_TOLERANCE_S };
const USE_PROOF = loadScript('./use-proof.lua', import.meta.url);

export interface ProvenRequest {
  readonly method: string;
  /** As in the Host header. */
  readonly host: string;
  /** As sent. A query is ignored. */
  readonly path: string;
  /** The token that came with the request, which the proof must name. */
  readonly accessToken?: string;
  /** The caller's tenant, on whose shard the proof's use is recorded. */
  readonly tag: string;
}

interface ProofKey {
  readonly key: CryptoKey;
  readonly jkt: string;
}

const refuseProof = (flaw: string): Refusal => refuse('proof_invalid', `The DPoP proof ${flaw}.`);

async function importKeyOf(proof: string): Promise<ProofKey> {
  const header = decodeProtectedHeader(proof);
  if (!PROOF_ALGORITHMS.includes(String(header.alg))) throw new errors.JOSEAlgNotAllowed();
  const { jwk = {} } = header;
  // The sender chooses this key, and a huge exponent would make each check cost milliseconds.
  if (jwk.kty === 'RSA' && jwk.e !== 'AQAB') throw new errors.JWKInvalid();
  return { key: await EmbeddedJWK(header), jkt: await calculateJwkThumbprint(jwk) };
}

/** Checks that a caller holds a key: by DPoP proof (RFC 9449) or by client certificate. Throws if Redis fails. */
export class Proofs {
  readonly #store: Store;
  readonly #policy: PolicySource;
  /** By encoded header, which is the same in every proof that one client makes. */
  readonly #keys = new LRUCache<string, ProofKey>({
    max: 10_000,
    maxSize: 8 * 1024 * 1024,
    sizeCalculation: (_, header) => header.length,
  });

  constructor(store: Store, policy: PolicySource) {
    this.#store = store;
    this.#policy = policy;
  }

  /** Call this only for a caller who has shown a valid credential, as each good proof leaves a record in Redis. */
  async verify(proof: string, request: ProvenRequest, boundTo?: string): Promise<{ jkt: string } | Refusal> {
    const flaw = flawOfForm(proof);
    if (flaw) return refuseProof(flaw);
    const header = proof.slice(0, proof.indexOf('.'));
    const known = this.#keys.get(header);
    let signer: ProofKey;
    let claims: JWTPayload;
    try {
      signer = known ?? (await importKeyOf(proof));
      if (boundTo !== undefined && signer.jkt !== boundTo) return refuseProof("is not made with the token's key");
      claims = (await jwtVerify(proof, signer.key, CHECKS)).payload;
    } catch (error) {
      return refuseProof(flawOf(error));
    }
    // A copy, because a slice would keep the whole proof in memory.
    if (!known) this.#keys.set(Buffer.from(header).toString(), signer);
    return this.#mismatch(claims, request) ?? (await this.#use(request.tag, signer.jkt, claims));
  }

  /** Whether the sender of a request holds what its token is bound to. */
  async checkBinding(binding: Binding, request: EdgeRequest, token: string, tag: string): Promise<Refusal | undefined> {
    if ('spiffeId' in binding) {
      if (request.principal === binding.spiffeId) return undefined;
      const sent = request.principal ? 'another' : 'none';
      return refuse('proof_invalid', `The token is bound to a client certificate, and the request came with ${sent}.`);
    }
    const { method, host, path, headers } = request;
    if (!headers.dpop) return refuse('proof_invalid', 'The token is bound to a key, and there is no DPoP header.');
    const result = await this.verify(headers.dpop, { method, host, path, accessToken: token, tag }, binding.jkt);
    return isRefusal(result) ? result : undefined;
  }

  #mismatch({ htm, htu, ath }: JWTPayload, { method, host, path, accessToken }: ProvenRequest): Refusal | undefined {
    if (htm !== method) return refuseProof('is for another method ("htm")');
    if (!namesRequest(htu, this.#policy.current, host, path)) {
      return refuseProof('is for another URL ("htu"), or for a host that the policy does not list');
    }
    if (accessToken !== undefined && ath !== hash('sha256', accessToken, 'base64url')) {
      return refuseProof('is not for this token ("ath")');
    }
    return undefined;
  }

  async #use(tag: string, jkt: string, { jti, iat }: JWTPayload): Promise<{ jkt: string } | Refusal> {
    if (typeof jti !== 'string' || jti === '') return refuseProof('has no "jti" claim');
    if (iat === undefined || !Number.isFinite(iat * 1000)) return refuseProof('has no "iat" claim');
    const madeAt = Math.floor(iat * 1000);
    // Named by what was signed, not by the string: anyone can turn an ECDSA signature into a second valid one.
    const key = keys.proof(tag, digestId(jkt, jti));
    const args = [madeAt - WINDOW_S * 1000, madeAt + WINDOW_S * 1000, uniqueId()];
    const outcome = (await this.#store.run(USE_PROOF, [key], args)).toString();
    if (outcome === 'accepted') return { jkt };
    return refuseProof(outcome === 'replayed' ? 'has been used before' : `was not made within ${WINDOW_S} s of now`);
  }
}
