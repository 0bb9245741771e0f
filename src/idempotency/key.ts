import { parseItem } from 'structured-headers';
import type { IdempotencyRules, Rules } from '../policy/model.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';

export const MAX_KEY_LENGTH = 255;
/** Room for the longest key with every character escaped, and some parameters. */
const MAX_FIELD_LENGTH = 1024;

/** Printable ASCII. A comma is left out because it is what joins two headers into one. */
const BARE = /^[ -+\--~]*$/;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

const invalid = (detail: string): Refusal => refuse('idempotency_key_invalid', detail);
const TOO_LONG = invalid(`A key has at most ${MAX_KEY_LENGTH} characters.`);

function unquote(field: string): string | undefined {
  try {
    return parseItem(field)[0] as string;
  } catch {
    return undefined;
  }
}

/** Reads an Idempotency-Key field. The draft's quoted string and the bare form of Stripe's clients are one key. */
export function parseKey(field: string, format: IdempotencyRules['keyFormat']): string | Refusal {
  if (field.length > MAX_FIELD_LENGTH) return TOO_LONG;
  const key = field.startsWith('"') ? unquote(field) : BARE.exec(field)?.[0];
  if (key === undefined) {
    return invalid('Send one Idempotency-Key header of printable ASCII: a quoted string, or bare text with no comma.');
  }
  if (key === '') return invalid('The key is empty.');
  if (key.length > MAX_KEY_LENGTH) return TOO_LONG;
  if (format === 'any') return key;
  return UUID.test(key) ? key.toLowerCase() : invalid('On this route the key must be a UUID.');
}

/** The rules for a request's key, if it is to be honoured. */
export function keyRulesOf({ idempotency }: Rules, hasContract: boolean): IdempotencyRules | undefined {
  return hasContract || idempotency?.explicit ? idempotency : undefined;
}
