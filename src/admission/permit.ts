import type { Offer, Policy, Rules, Target } from '../policy/model.ts';
import { covers } from '../policy/scope.ts';
import type { OperationClass, ScopeEntry } from '../protocol/contract.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';
import type { RequestHeaders } from '../protocol/request.ts';

export const WITHDRAWN = refuse('contract_inactive', 'The site no longer makes this offer to this issuer.');
const OUT_OF_SCOPE = refuse('out_of_scope');
const NOT_GRANTED = refuse('class_not_granted');
const UNREADABLE = refuse(
  'request_ambiguous',
  'An MCP route takes no Upgrade: the messages in it could not be decided.',
);

/** The offer, unless the policy has since dropped it or its issuer. */
export function standingOffer(policy: Policy, name: string, issuer: string): Offer | undefined {
  const offer = policy.offers.get(name);
  return offer?.issuers.includes(issuer) ? offer : undefined;
}

export interface Permission {
  readonly scope: readonly ScopeEntry[];
  readonly classes: readonly OperationClass[];
}

/** The offer's scope is tested beside the contract's, so narrowing it in the policy narrows live contracts too. */
export function checkScope(offer: Offer, { scope }: Permission, target: Target, tool?: string): Refusal | undefined {
  return covers(scope, target, tool) && covers(offer.scope, target, tool) ? undefined : OUT_OF_SCOPE;
}

export function checkClass({ classes }: Permission, operation: OperationClass): Refusal | undefined {
  return classes.includes(operation) ? undefined : NOT_GRANTED;
}

export const isMcpMessage = (rules: Rules, { method }: Target): boolean => rules.mcp !== undefined && method === 'POST';

/** Whether the request opens an MCP listening stream. The body must later bear the header out. */
export function isListening(rules: Rules, target: Target, headers: RequestHeaders): boolean {
  if (!rules.mcp) return false;
  return target.method === 'GET' || (target.method === 'POST' && headers['mcp-method'] === 'subscriptions/listen');
}

/** On an MCP route a DELETE only ends the client's own session. */
export function classOf(rules: Rules, { method }: Target): OperationClass {
  return rules.mcp && method === 'DELETE' ? 'read' : rules.class;
}

/** All of a decision that needs no state. For an MCP message the body has yet to give the class. */
export function permit(offer: Offer, permission: Permission, target: Target, rules: Rules): Refusal | undefined {
  if (rules.refusal) return rules.refusal;
  if (rules.mcp && target.upgrade) return UNREADABLE;
  return (
    checkScope(offer, permission, target) ??
    (isMcpMessage(rules, target) ? undefined : checkClass(permission, classOf(rules, target)))
  );
}
