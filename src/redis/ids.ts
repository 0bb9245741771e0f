import { hash, randomBytes } from 'node:crypto';

/** Tags and account ids all have this length (70 bits), so Lua takes a chain apart by position. */
export const ID_LENGTH = 14;

const ALPHABET = '0123456789abcdefghjkmnpqrstvwxyz';
const CONTRACT_ID = new RegExp(`^[${ALPHABET}]{${2 * ID_LENGTH}}$`);

function spell(bytes: Buffer): string {
  return String.fromCharCode(...bytes.subarray(0, ID_LENGTH).map((byte) => ALPHABET.charCodeAt(byte & 31)));
}

/** Users' text reaches a key or a field only as this digest. */
export function digestId(...parts: string[]): string {
  return spell(hash('sha256', JSON.stringify(parts), 'buffer'));
}

export function randomId(): string {
  return spell(randomBytes(ID_LENGTH));
}

const processId = randomId();
let serial = 0;

/** Unique across replicas and cheap, but guessable: for leases and receipts, never for secrets. */
export function uniqueId(): string {
  return processId + (serial++).toString(36);
}

export const tenantTag = (tenant: string): string => digestId('tenant', tenant);

// A contract id is its tenant's tag and then its account id, so the id alone finds the contract's keys.
export const isContractId = (text: string): boolean => CONTRACT_ID.test(text);
export const tagOf = (contractId: string): string => contractId.slice(0, ID_LENGTH);
export const accountOf = (contractId: string): string => contractId.slice(ID_LENGTH);
