import type { Logger } from 'pino';
import type { Negotiation } from '../../contracts/service.ts';
import type { Proofs } from '../../identity/dpop.ts';
import type { Issuers } from '../../identity/issuers.ts';
import type { SigningKeys } from '../../identity/signing-keys.ts';
import type { Tokens } from '../../identity/tokens.ts';
import type { PolicySource } from '../../policy/model.ts';

export interface AgentDependencies {
  readonly policy: PolicySource;
  readonly negotiation: Negotiation;
  readonly issuers: Issuers;
  readonly tokens: Tokens;
  readonly keys: SigningKeys;
  readonly proofs: Proofs;
  readonly log: Logger;
}
