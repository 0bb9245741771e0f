import { errors } from 'jose';
import { type Refusal, refuse } from '../protocol/reasons.ts';

/** How far another party's clock may be from ours. */
export const CLOCK_TOLERANCE_S = 10;

/** For JWTs that others sign. With no `none` and no HMAC, a public key can never be taken for a shared secret. */
export const PUBLIC_KEY_ALGORITHMS = [
  ...['RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`)),
  'EdDSA',
  'Ed25519',
];

export const MAX_JWT_BYTES = 16 * 1024;

const COMPACT = /^[\w-]+\.[\w-]+\.([\w-]+)$/;

/**
 * What is wrong with a JWT's outward form, found before any parsing or cryptography. Decoders forgive padding, white
 * space and a signature's spare bits, so without this many strings would stand for one JWT.
 */
export function flawOfForm(jwt: string, maxBytes: number = MAX_JWT_BYTES): string | undefined {
  if (jwt.length > maxBytes) return `is longer than ${maxBytes} bytes`;
  const signature = COMPACT.exec(jwt)?.[1];
  if (signature === undefined || Buffer.from(signature, 'base64url').toString('base64url') !== signature) {
    return 'is not a signed JWT in compact form';
  }
  return undefined;
}

/** Why jose refused a JWT, in words that repeat nothing from the JWT itself. */
export function flawOf(error: unknown): string {
  if (error instanceof errors.JWTExpired) return 'has expired';
  if (error instanceof errors.JWTClaimValidationFailed) {
    if (error.claim === 'typ') return 'is another type of JWT';
    if (error.reason === 'missing') return `has no "${error.claim}" claim`;
    if (error.claim === 'nbf' && error.reason === 'check_failed') return 'is not valid yet';
    return `has the wrong "${error.claim}" claim`;
  }
  if (error instanceof errors.JOSEAlgNotAllowed) return 'is signed with an algorithm that is not accepted';
  if (error instanceof errors.JWKSNoMatchingKey) return 'is signed with an unknown key';
  if (error instanceof errors.JWSSignatureVerificationFailed) return 'has a signature that does not verify';
  return 'is malformed, or its key is too weak';
}

/** `what` names the JWT for its sender, such as "The token". */
export function refuseJwt(what: string, error: unknown): Refusal {
  return refuse(error instanceof errors.JWTExpired ? 'token_expired' : 'token_invalid', `${what} ${flawOf(error)}.`);
}
