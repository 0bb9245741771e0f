import type { Logger } from 'pino';
import type { Oversight } from '../../contracts/service.ts';
import type { Custody } from '../../idempotency/custody.ts';
import type { Views } from '../../oversight/views.ts';
import type { PolicySource } from '../../policy/model.ts';
import type { Operators } from './sign-in.ts';

export interface OperatorDependencies {
  readonly oversight: Oversight;
  readonly custody: Custody;
  readonly views: Views;
  readonly operators: Operators;
  readonly policy: PolicySource;
  readonly log: Logger;
}
