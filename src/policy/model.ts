// The policy as the rest of admitd uses it: checked, with defaults filled in and units converted.
import type { OperationClass, ScopeEntry } from '../protocol/contract.ts';
import type { Refusal } from '../protocol/reasons.ts';

export interface Rate {
  readonly count: number;
  readonly periodMs: number;
}

export interface Budget {
  /** Absent only where no slots are taken (`--wiring authz`). */
  readonly inFlight?: number;
  readonly requests: number;
  readonly mutations: number;
  readonly rate?: Rate;
}

/** A request that can be read in one way only. */
export interface Target {
  readonly method: string;
  /** Lower case, with no port. */
  readonly host: string;
  /** As sent, but with no query, escapes in upper case, and everything outside ASCII escaped. */
  readonly path: string;
  /** As sent, without the question mark. */
  readonly query: string;
  readonly upgrade: boolean;
}

export type Caller =
  | { readonly header: string }
  | { readonly cookie: string }
  /** A claim of the Bearer JWT in Authorization, verified against the named issuer. */
  | { readonly claim: string; readonly issuer: string; readonly audience?: string };

export interface IdempotencyRules {
  readonly required: boolean;
  /** False where keys apply only by default, which is to requests under a contract. */
  readonly explicit: boolean;
  readonly retentionMs: number;
  readonly keyFormat: 'any' | 'uuid';
  readonly maxRequestBytes: number;
  readonly maxResponseBytes: number;
  readonly caller?: Caller;
  readonly onUnknown: 'refuse' | 'forward';
  /** Statuses by which the origin says that it did not act. */
  readonly freeOn: readonly number[];
}

export interface McpRules {
  readonly readTools: ReadonlySet<string>;
  readonly toolCosts: ReadonlyMap<string, number>;
  readonly maxRequestBytes: number;
}

/** What the routes say about one request. */
export interface Rules {
  readonly access: 'contract' | 'shared' | 'public' | 'bypass';
  readonly shadow: boolean;
  readonly class: OperationClass;
  readonly cost: number;
  /** Absent where keys are off. */
  readonly idempotency?: IdempotencyRules;
  readonly mcp?: McpRules;
  /** Where no token can help: a host outside `hosts`, or a spelling that may or may not be an MCP route. */
  readonly refusal?: Refusal;
}

/** Where a set of public keys comes from. Paths are absolute. */
export type KeySource =
  | { readonly file: string }
  /** With `discover`, the URL is that of an OpenID provider, whose metadata names the keys. */
  | { readonly url: string; readonly discover: boolean; readonly caFile?: string; readonly tokenFile?: string };

export interface Issuer {
  readonly name: string;
  readonly kind: 'oidc' | 'kubernetes' | 'spiffe';
  /** The `iss` of its JWTs; for SPIFFE, `spiffe://` and the trust domain. */
  readonly issuer: string;
  /** Absent for a SPIFFE domain that signs in by client certificate only. */
  readonly keys?: KeySource;
  /** Paths into the claims. */
  readonly taskClaim?: readonly string[];
  readonly tenantClaim?: readonly string[];
}

export interface Offer {
  readonly name: string;
  /** The purpose of a contract that is made with none. */
  readonly purpose: string;
  readonly issuers: readonly string[];
  /** Whether the offer's `issuers`, `subjects` and `claims` let this identity have it. */
  isOpenTo(issuer: string, sub: string, claims: Readonly<Record<string, unknown>>): boolean;
  readonly scope: readonly ScopeEntry[];
  readonly budget: Budget;
  readonly ttlMs: number;
  readonly maxLifetimeMs: number;
  readonly approval: 'auto' | 'human';
  readonly approvalTimeoutMs: number;
  readonly requireBinding: boolean;
  readonly revokeAfter?: { readonly refusals: number; readonly withinMs: number };
}

/** The most that one workload, subject or tenant can have, over all its contracts. */
export interface Ceiling {
  /** Absent where no slots are taken. */
  readonly inFlight?: number;
  readonly requests: Rate;
  readonly mutations: Rate;
  readonly rate?: Rate;
  readonly contracts: number;
  readonly pending: number;
  /** Calls that make or renew a contract. */
  readonly negotiations: Rate;
  readonly tokens: Rate;
}

export interface Limits {
  readonly workload: Ceiling;
  readonly subject: Ceiling;
  readonly tenant: Ceiling & { readonly storedBytes: number };
  /** Requests without a contract share one pool of kept responses. */
  readonly public: { readonly storedBytes: number };
}

export interface Anonymous {
  readonly perAddress: Rate;
  readonly total: Rate;
  /** How many proxies in front of Envoy append to X-Forwarded-For. */
  readonly trustedProxies: number;
  /** `ranges` are in CIDR form. */
  readonly pools: readonly { readonly name: string; readonly ranges: readonly string[]; readonly rate: Rate }[];
}

/** Where a route applies. */
export type RouteMatch = Omit<ScopeEntry, 'tools'>;

/** Where keys apply and, with no `rules`, where they do not. */
export interface KeyRoute {
  readonly match: RouteMatch;
  readonly rules?: IdempotencyRules;
}

export interface Policy {
  /** The audience of workload JWTs and the issuer of tokens, with no trailing slash. */
  readonly site: string;
  /** Empty where any host is served. */
  readonly hosts: readonly string[];
  /** Under `admitd dev`: the one of `hosts` that a request to a loopback address is taken to be for. */
  readonly localHost?: string;
  /** Whether the whole site is in shadow: no route enforces. */
  readonly shadow: boolean;
  /** The origins whose scripts may call the site. */
  readonly cors: readonly string[];
  readonly issuers: ReadonlyMap<string, Issuer>;
  readonly offers: ReadonlyMap<string, Offer>;
  readonly limits: Limits;
  readonly anonymous: Anonymous;
  /** Every route in the file's order, with the rules that a request to it gets. */
  readonly routes: readonly { readonly match: RouteMatch; readonly rules: Rules }[];
  /** The rules for keyed writes that no route speaks of. */
  readonly defaultIdempotency?: IdempotencyRules;
  rulesFor(target: Target): Rules;
  /** For discovery: the first that matches a write under a contract has its rules for keys. */
  keyRoutes(): KeyRoute[];
}

/** The policy in force. A reload replaces `current` whole. */
export interface PolicySource {
  readonly current: Policy;
  onChange(listener: (policy: Policy) => void): void;
}
