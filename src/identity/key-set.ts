import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTPayload, type JWTVerifyOptions, jwtVerify } from 'jose';
import type { Logger } from 'pino';
import type { KeySource } from '../policy/model.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import { CLOCK_TOLERANCE_S, flawOfForm, PUBLIC_KEY_ALGORITHMS, refuseJwt } from './jwt.ts';
import { KeyFileError, readKeys } from './key-source.ts';

/** How often keys are read unasked, the least time between two reads, and the most between two failed ones. */
const PACE = {
  file: { refreshMs: 1000, gapMs: 50, maxRetryMs: 1000 },
  url: { refreshMs: 60_000, gapMs: 1000, maxRetryMs: 15_000 },
};
/** Past this, whoever can block the fetch could keep a withdrawn key alive. */
const MAX_STALE_MS = 24 * 3600_000;
/** So that JWTs with made-up keys cannot tie up the agent API. */
const MAX_WAITERS = 64;

export interface Expectations {
  readonly audience: string | string[];
  /** Left out where the caller checks it, as a JWT-SVID need not have `iss`. */
  readonly issuer?: string;
}

type Lookup = ReturnType<typeof createLocalJWKSet>;

const isKeyMiss = (error: unknown): boolean =>
  error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWSSignatureVerificationFailed;

async function verifyWithAny(jwt: string, lookup: Lookup, options: JWTVerifyOptions): Promise<JWTPayload> {
  try {
    return (await jwtVerify(jwt, lookup, options)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    // A JWT need not name its key.
    for await (const key of error) {
      try {
        return (await jwtVerify(jwt, key, options)).payload;
      } catch (failure) {
        if (!isKeyMiss(failure)) throw failure;
      }
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

/**
 * One issuer's public keys, kept fresh in the background. jose's own remote set would fetch inside requests, and
 * would fail every JWT once its cache lapsed in an outage.
 */
export class KeySet {
  readonly #source: KeySource;
  readonly #issuer: string;
  readonly #log: Logger;
  readonly #pace: (typeof PACE)['url'];
  readonly #closing = new AbortController();
  readonly #first: Promise<void>;
  #jwks: JSONWebKeySet = { keys: [] };
  #lookup = createLocalJWKSet(this.#jwks);
  #goodAt = Number.NEGATIVE_INFINITY;
  #startedAt = Number.NEGATIVE_INFINITY;
  #reading?: Promise<void>;
  #timer?: NodeJS.Timeout;
  #failure?: { readonly error: Error; readonly retryMs: number };
  #waiters = 0;

  /** Starts reading at once. `issuer` is the `iss` that discovered metadata must name. */
  constructor(source: KeySource, issuer: string, log: Logger) {
    this.#source = source;
    this.#issuer = issuer;
    this.#log = log;
    this.#pace = 'file' in source ? PACE.file : PACE.url;
    this.#first = this.#read();
  }

  /** Replaced whenever the keys change, so a cache can tell that its entry rests on the keys in force. */
  get jwks(): JSONWebKeySet {
    return this.#jwks;
  }

  /** Waits for the first read. Throws if a local file is at fault, but not if the issuer is down. */
  async ready(): Promise<void> {
    await this.#first;
    const error = this.#failure?.error;
    if (error instanceof KeyFileError) throw new Error(`the keys of issuer ${this.#issuer}: ${error.message}`);
  }

  async verify(jwt: string, expected: Expectations): Promise<{ claims: JWTPayload } | Refusal> {
    const flaw = flawOfForm(jwt);
    if (flaw) return refuse('token_invalid', `The JWT ${flaw}.`);
    const options = {
      ...expected,
      algorithms: PUBLIC_KEY_ALGORITHMS,
      requiredClaims: ['exp'],
      clockTolerance: CLOCK_TOLERANCE_S,
    };
    const arrivedAt = performance.now();
    // Only a read that began after the JWT arrived can show that its key does not exist.
    let isFresh = false;
    for (;;) {
      const isUsable = performance.now() - this.#goodAt < MAX_STALE_MS;
      try {
        if (isUsable) return { claims: await verifyWithAny(jwt, this.#lookup, options) };
      } catch (error) {
        if (error instanceof errors.JWTClaimValidationFailed && error.claim === 'aud' && error.reason !== 'missing') {
          return refuse('token_invalid', `The JWT is not for the audience ${[expected.audience].flat()[0]}.`);
        }
        const isKnownKey = error instanceof errors.JWSSignatureVerificationFailed;
        if (!isKeyMiss(error) || isFresh || (isKnownKey && this.#failure)) return refuseJwt('The JWT', error);
      }
      if (this.#failure || !(await this.#nextRead())) {
        const detail = "The issuer's keys cannot be fetched just now.";
        return { refused: 'unavailable', detail, retryAfterMs: this.#failure?.retryMs ?? this.#pace.gapMs };
      }
      isFresh = this.#goodAt >= arrivedAt;
    }
  }

  close(): void {
    this.#closing.abort();
    clearTimeout(this.#timer);
  }

  /** Waits for the read under way, or else for the first that the pace allows. False if it cannot wait. */
  async #nextRead(): Promise<boolean> {
    const startedAt = this.#startedAt;
    const waitMs = startedAt + this.#pace.gapMs - performance.now();
    if (!this.#reading && waitMs > 0) {
      if (this.#waiters >= MAX_WAITERS) return false;
      this.#waiters++;
      await sleep(waitMs);
      this.#waiters--;
    }
    if (this.#closing.signal.aborted) return false;
    await (this.#startedAt === startedAt ? this.#read() : this.#reading);
    return true;
  }

  #read(): Promise<void> {
    this.#reading ??= this.#load().finally(() => {
      this.#reading = undefined;
      if (this.#closing.signal.aborted) return;
      this.#timer = setTimeout(() => this.#read(), this.#failure?.retryMs ?? this.#pace.refreshMs).unref();
    });
    return this.#reading;
  }

  async #load(): Promise<void> {
    clearTimeout(this.#timer);
    this.#startedAt = performance.now();
    const issuer = this.#issuer;
    try {
      const jwks = await readKeys(this.#source, issuer, this.#closing.signal);
      const isChanged = !isDeepStrictEqual(jwks, this.#jwks);
      if (isChanged) [this.#lookup, this.#jwks] = [createLocalJWKSet(jwks), jwks];
      if (isChanged || this.#failure) this.#log.info({ issuer, keys: jwks.keys.length }, 'issuer keys loaded');
      this.#goodAt = this.#startedAt;
      this.#failure = undefined;
    } catch (thrown) {
      const error = thrown as Error;
      if (error.message !== this.#failure?.error.message && !this.#closing.signal.aborted) {
        this.#log.warn({ issuer, cause: error.message }, 'cannot load issuer keys');
      }
      const retryMs = this.#failure ? Math.min(2 * this.#failure.retryMs, this.#pace.maxRetryMs) : this.#pace.gapMs;
      this.#failure = { error, retryMs };
    }
  }
}
