import type { Offer, Policy, Rules, Target } from '../policy/model.ts';
import { covers } from '../policy/scope.ts';
import type { OperationClass, ScopeEntry } from '../protocol/contract.ts';
import { type Refusal, refuse } from '../protocol/reasons.ts';

export const WITHDRAWN = refuse('contract_inactive', 'The site no longer makes this offer to this issuer.');
const OUT_OF_SCOPE = refuse('out_of_scope');
const NOT_GRANTED = refuse('class_not_granted');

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

/** All of a decision that needs no state. On an MCP route the body has yet to give the class. */
export function permit(offer: Offer, permission: Permission, target: Target, rules: Rules): Refusal | undefined {
  if (rules.refusal) return rules.refusal;
  const classIsKnown = !rules.mcp || target.upgrade;
  return checkScope(offer, permission, target) ?? (classIsKnown ? checkClass(permission, rules.class) : undefined);
}
