// Reads what a call to the token endpoint asks for.
import { z } from 'zod';
import { MAX_JWT_BYTES } from '../../identity/jwt.ts';
import { CLASSES, type OperationClass } from '../../protocol/contract.ts';
import { JWT_BEARER_GRANT } from '../../protocol/names.ts';
import { refuse } from '../../protocol/reasons.ts';
import { MAX_NAME_LENGTH, MAX_PURPOSE_LENGTH } from './inputs.ts';
import type { TokenRefusal } from './oauth-error.ts';

export const GRANT_TYPES = [JWT_BEARER_GRANT, 'client_credentials'];
export const OFFER_SCOPE = 'offer:';
const MAX_SCOPE_LENGTH = 256;

const parameter = (maxLength: number, description: string) =>
  z.string('must be given once, as text').trim().max(maxLength).optional().describe(description);

/** As OAuth requires, other parameters are ignored and an empty one counts as absent. */
export const tokenFormSchema = z.object({
  grant_type: parameter(MAX_NAME_LENGTH, GRANT_TYPES.join(' or ')),
  assertion: parameter(MAX_JWT_BYTES, "A workload JWT or a child's assertion."),
  client_assertion: parameter(MAX_JWT_BYTES, 'The same, under client_credentials.'),
  contract: parameter(MAX_NAME_LENGTH, "The contract's id. With a child's assertion it defaults to that child."),
  scope: parameter(MAX_SCOPE_LENGTH, '`read` (the default), `mutate` or both; `offer:NAME` in place of `contract`.'),
  purpose: parameter(MAX_PURPOSE_LENGTH, 'The purpose of a contract that `offer:NAME` makes.'),
});

export interface TokenRequest {
  readonly jwt?: string;
  /** Whether the JWT stands for the client, in OAuth's terms, rather than for the grant. */
  readonly asClient: boolean;
  readonly classes: readonly OperationClass[];
  readonly contract?: string;
  readonly offer?: string;
  readonly purpose?: string;
}

const invalid = (error: string, detail: string): TokenRefusal => ({ ...refuse('request_invalid', detail), error });

export function readTokenRequest(form: z.output<typeof tokenFormSchema>): TokenRequest | TokenRefusal {
  if (!GRANT_TYPES.includes(form.grant_type ?? '')) {
    const error = form.grant_type ? 'unsupported_grant_type' : 'invalid_request';
    return invalid(error, `Send a form whose grant_type is ${GRANT_TYPES.join(' or ')}.`);
  }
  const words = new Set(form.scope?.match(/[^\s,]+/g));
  const classes = CLASSES.filter((name) => words.delete(name));
  const [offer, ...others] = words;
  if (others.length > 0 || (offer !== undefined && !offer.startsWith(OFFER_SCOPE))) {
    return invalid('invalid_scope', `The scope can hold read, mutate and one ${OFFER_SCOPE}NAME, not: ${form.scope}`);
  }
  if (offer !== undefined && form.contract) return invalid('invalid_request', 'Name a contract or an offer, not both.');
  return {
    jwt: form.assertion || form.client_assertion || undefined,
    asClient: form.grant_type === 'client_credentials',
    classes: classes.length > 0 ? classes : ['read'],
    contract: form.contract || undefined,
    offer: offer?.slice(OFFER_SCOPE.length),
    purpose: form.purpose || undefined,
  };
}
