// Every Redis key and channel is named here.
//
// All keys of a tenant carry its tag in braces. Redis Cluster hashes only that part, so it spreads tenants over its
// shards while one script can still reach everything that a decision touches. Scripts use only the keys passed to them.

/** Changes when a stored layout does. It is part of every key, so two layouts never meet. */
const FORMAT = 'admitd:1';

/** Stands in for a tenant's tag where a request has no contract. */
export const PUBLIC_TAG = 'public';

const tagged =
  (name: string) =>
  (tag: string): string =>
    `${FORMAT}:{${tag}}:${name}`;

const beside = (key: string, name: string): string => `${key.slice(0, key.indexOf('}') + 1)}:${name}`;

export const keys = {
  /** Sorted set: the tag of each tenant that has anything stored, by when it was last written to. */
  tenants: `${FORMAT}:tenants`,
  /** Hash: account id to a packed account. See accounts.lua. */
  accounts: tagged('accounts'),
  /** Sorted set: the slots that are held, by when their leases lapse. */
  leases: tagged('leases'),
  /** Hash: a contract's account id to its chain, a newline and its JSON record. See records.lua for other fields. */
  records: tagged('records'),
  /** Sorted set: the account id of every contract on record, by a score that rises with each one made. */
  created: tagged('created'),
  /** Sorted set: contracts that wait for approval, by when they asked. */
  pending: tagged('pending'),
  /** Sorted set in lexical order: the chain of each contract not yet written down as over. A subtree is a range. */
  live: tagged('live'),
  /** Sorted set: live contracts, idle accounts and subtrees that are over, by when the sweep must look at them. */
  due: tagged('due'),
  /** Sorted set: contracts that are over, by when they ended. */
  retired: tagged('retired'),
  /** Hash: account id to the JSON of the ban on it. */
  bans: tagged('bans'),
  /** Stream: who changed what, and why. */
  audit: tagged('audit'),
  /** Stream: the same for admitd's own changes. Agents can cause those, so they must not crowd out the operators'. */
  ownAudit: tagged('own-audit'),
  /** Hash: a contract's account id to the JSON of its refusals. See count-refusals.lua. */
  refusals: tagged('refusals'),
  /** Sorted set: pending contracts, by when the approval webhook is next to be told of them. */
  notices: tagged('notices'),
  /** Hash: each replica's report of its decisions in one step of time, over all tenants. */
  usage: (stepMs: number, step: number): string => `${FORMAT}:{usage}:${stepMs}:${step}`,
  /** String: one idempotency key's state and its kept response. See entries.lua. */
  entry: (tag: string, id: string): string => `${FORMAT}:{${tag}}:entry:${id}`,
  /** Sorted set: the entries that are running or unknown, by when they expire. */
  unsettled: tagged('unsettled'),
  /** Hashes: the bytes that entries take, and those set aside for the answers of running writes. See tally.lua. */
  stored: tagged('stored'),
  reserved: tagged('reserved'),
  /** String: how much of a rate has been used. */
  bucket: (tag: string, id: string): string => `${FORMAT}:{${tag}}:bucket:${id}`,
  /** String: marks a DPoP proof as used. */
  proof: (tag: string, id: string): string => `${FORMAT}:{${tag}}:proof:${id}`,
  /** String: the result of a script that must not run twice. It takes its tag from the script's first key. */
  receipt: (firstKey: string, id: string): string => beside(firstKey, `receipt:${id}`),
  /** Never written. See script.ts. */
  absent: (firstKey: string): string => beside(firstKey, 'absent'),
} as const;

export const channels = {
  /** A tag and an account id: contracts at or under that account have changed state. */
  changes: `${FORMAT}:changes`,
  /** The JSON of a filter: somebody follows the events that pass it. */
  followers: `${FORMAT}:followers`,
  /** Lines of events that pass the filter with this digest. */
  events: (filterId: string): string => `${FORMAT}:events:${filterId}`,
} as const;
