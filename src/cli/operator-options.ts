import type { Option } from 'commander';
import { setting } from './flags.ts';

export interface OperatorFlags {
  readonly operatorToken?: string;
  readonly operatorTokens?: string;
  readonly operatorIssuer?: string;
  readonly operatorIssuerKeys?: string;
  readonly operatorAudience?: string;
  readonly operatorRoleClaim?: string;
  readonly operatorRoles?: string;
  readonly approvalWebhook?: string;
  readonly approvalWebhookSecret?: string;
}

const DESCRIPTIONS = {
  'operator-token <token>': 'the token of the operator "admin", who has the role admin',
  'operator-tokens <list>': 'further tokens, as NAME:ROLE:TOKEN,... with the roles viewer, approver and admin',
  'operator-issuer <url>': 'an OpenID provider whose JWTs sign operators in',
  'operator-issuer-keys <file-or-url>': "that provider's JWKS (default: by discovery)",
  'operator-audience <audience>': "the audience that operators' JWTs must name",
  'operator-role-claim <claim>': 'the claim, or a JSON Pointer to it, that roles come from (default: groups)',
  'operator-roles <list>': 'the values of that claim that give each role, as ROLE=VALUE,...',
  'approval-webhook <url>': 'where to tell of contracts that wait for approval',
  'approval-webhook-secret <secret>': 'what signs those notices: whsec_ and base64',
};

/** The options of `serve` that concern operators. */
export const operatorOptions: Option[] = Object.entries(DESCRIPTIONS).map(([flags, description]) =>
  setting(`--${flags}`, description),
);
