import type { Head, Replay } from '../admission/exchange.ts';
import type { Charge } from '../admission/ledger.ts';
import { type Rejection, RULING_BYTES, readRuling, type Standing } from '../admission/verdicts.ts';
import { keys } from '../redis/keys.ts';
import { loadScript } from '../redis/script.ts';
import type { Store } from '../redis/store.ts';
import { decodeHead, encodeHead } from './answer.ts';

const CLAIM = loadScript('./claim.lua', import.meta.url);
const SETTLE = loadScript('./settle.lua', import.meta.url);
const NEWLINE = 0x0a;
const isClaimed = (result: Buffer): boolean => result.toString('latin1', 0, 7) === 'claimed';

/** One key, in a tenant's pool or in the public one. */
export interface EntryName {
  readonly tag: string;
  readonly id: string;
}

/** One request's hold on a key. */
export interface Claim extends EntryName {
  readonly owner: string;
  /** The name of the chain that pays, under a contract. */
  readonly chain?: string;
}

export interface ClaimTerms extends Charge {
  readonly fingerprint: string;
  readonly credentials: string;
  /** JSON that tells an operator what the write was, should its outcome be lost. */
  readonly about: string;
  readonly leaseMs: number;
  readonly retentionMs: number;
  /** Room set aside for the answer while the write runs, so that no number of parallel writes can overrun the cap. */
  readonly reservedBytes: number;
  readonly capBytes: number;
  readonly retakeUnknown: boolean;
}

/** Why a claim was not made: the pool is full, the key has another payload or other credentials, or its state. */
export type Obstacle = 'full' | 'reused' | 'foreign' | 'running' | 'unknown';

export type Finding =
  | { readonly outcome: 'refused'; readonly rejection: Rejection }
  | { readonly outcome: 'claimed' | Obstacle; readonly standing?: Standing }
  | { readonly outcome: 'done'; readonly standing?: Standing; readonly answer: Replay | Head };

/** The keys that entries.lua takes. */
export function entryKeys({ tag, id }: EntryName): string[] {
  return [
    keys.entry(tag, id),
    keys.unsettled(tag),
    keys.stored(tag),
    keys.reserved(tag),
    keys.accounts(tag),
    keys.audit(tag),
  ];
}

/** The state machine of entries.lua, as a request drives it. Every call rejects if Redis does not answer. */
export class Entries {
  readonly #store: Store;
  readonly #limits: { readonly ceilings: string };

  constructor(store: Store, limits: { readonly ceilings: string }) {
    this.#store = store;
    this.#limits = limits;
  }

  async claim(claim: Claim, terms: ClaimTerms): Promise<Finding> {
    const args = [JSON.stringify({ ...claim, ...terms }), this.#limits.ceilings];
    // A claim that a failover lost would let the retry run again.
    const result = await this.#store.run(CLAIM, entryKeys(claim), args, { durable: isClaimed });
    const rulingAt = result.indexOf(NEWLINE) + 1;
    const outcome = result.toString('latin1', 0, rulingAt - 1) as Finding['outcome'];
    const ruling = claim.chain ? readRuling(result, rulingAt, this.#store.now(claim.tag)) : undefined;
    if (outcome === 'refused') return { outcome, rejection: ruling as Rejection };
    const standing = ruling as Standing | undefined;
    if (outcome !== 'done') return { outcome, standing };

    // A newline after the head says that the body was kept, even an empty one.
    const stored = result.subarray(rulingAt + (ruling ? RULING_BYTES : 0));
    const headEnd = stored.indexOf(NEWLINE);
    if (headEnd < 0) return { outcome, standing, answer: decodeHead(stored.toString()) };
    const head = decodeHead(stored.toString('utf8', 0, headEnd));
    return { outcome, standing, answer: { ...head, body: stored.subarray(headEnd + 1) } };
  }

  renew(claim: Claim, leaseMs: number): Promise<unknown> {
    return this.#settle(claim, { move: 'renew', leaseMs });
  }

  /** Without `body`, only the fact that the write ran is kept. */
  complete(claim: Claim, head: Head, body?: readonly Buffer[]): Promise<unknown> {
    const answer = body
      ? Buffer.concat([Buffer.from(`${encodeHead(head, true)}\n`), ...body])
      : encodeHead(head, false);
    return this.#settle(claim, { move: 'complete' }, answer);
  }

  abandon(claim: Claim): Promise<unknown> {
    return this.#settle(claim, { move: 'abandon' });
  }

  free(claim: Claim, refund: Charge): Promise<unknown> {
    return this.#settle(claim, { move: 'free', ...refund });
  }

  #settle(claim: Claim, move: object, answer: Buffer | string = ''): Promise<unknown> {
    return this.#store.run(SETTLE, entryKeys(claim), [JSON.stringify({ ...claim, ...move }), answer]);
  }
}
