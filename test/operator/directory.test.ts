import { pino } from 'pino';
import { Registry } from 'prom-client';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Book } from '../../src/contracts/book.ts';
import { Negotiator } from '../../src/contracts/negotiator.ts';
import { Overseer } from '../../src/contracts/overseer.ts';
import { nameWorkload } from '../../src/identity/workload.ts';
import { Directory } from '../../src/oversight/directory.ts';
import { parsePolicy } from '../../src/policy/load.ts';
import { tenantTag } from '../../src/redis/ids.ts';
import { keys } from '../../src/redis/keys.ts';
import { Store } from '../../src/redis/store.ts';
import { Recorder } from '../../src/telemetry/recorder.ts';
import { inParallel, startRedis } from '../support/index.ts';

const text = `
site: https://api.example
issuers: [{ name: acme, issuer: https://id.example }]
offers: { docs: { issuers: acme, scope: [{ prefix: / }] } }
`;
const policy = { current: parsePolicy(text, 'policy.yaml'), onChange() {} };
const author = { actor: 'a test', reason: 'a test' };

let server, store, agents, oversight;
let small: string[], large: string[];

const make = (count: number, tenant: string) =>
  inParallel(count, 32, async (n) => {
    const sub = `agent-${n}`;
    const workload = { ...nameWorkload('acme', sub, { tenant }), sub, claims: {} };
    return (await agents.negotiate(workload, 'docs', undefined, {})).contract.id as string;
  });

async function pages(directory: Directory, search: object, limit = 500) {
  const all: string[][] = [];
  let cursor: string | undefined;
  do {
    const page = await directory.search({ ...search, limit, cursor });
    all.push(page.contracts.map(({ id }) => id));
    cursor = page.next;
  } while (cursor);
  return all;
}
const found = async (directory: Directory, search: object) => (await pages(directory, search)).flat().sort();

beforeAll(async () => {
  const [log, registry] = [pino({ enabled: false }), new Registry()];
  server = await startRedis();
  store = await Store.open(server.url, log, registry);
  const parts = [new Book(store, policy), store, policy, new Recorder(log, registry)] as const;
  [agents, oversight] = [new Negotiator(...parts), new Overseer(...parts)];
  [small, large] = [await make(5, 'small'), await make(1100, 'large')];
});
afterAll(async () => {
  store?.close();
  await server?.stop();
});

test('a directory that has yet to build its catalogue gives the same pages as one that has', async () => {
  const built = new Directory(store, oversight);
  expect(await found(built, {})).toEqual([...small, ...large].sort());
  for (const search of [{}, { state: 'active' as const }, { tenant: 'acme:small' }, { q: 'agent-1' }]) {
    const first = { ...search, limit: 4 };
    expect(await new Directory(store, oversight).search(first)).toEqual(await built.search(first));
  }
});

test('every revoked contract is found, though the audit has lost the beginning of the story', async () => {
  const revoked = large.slice(0, 300);
  await inParallel(revoked.length, 32, (n) => oversight.revoke(revoked[n], author));
  await store.client.xtrim(keys.audit(tenantTag('acme:large')), 'MAXLEN', 260);
  expect(await found(new Directory(store, oversight), { state: 'revoked' })).toEqual(revoked.toSorted());
});

test('a search that meets a long run of stale entries gives a cursor, loses nothing, and is short the next time', async () => {
  const directory = new Directory(store, oversight);
  await pages(directory, { q: 'no such words' });
  await store.client.del(keys.records(tenantTag('acme:large')));
  const [stale, ...rest] = await pages(directory, {}, 10);
  expect(stale).toEqual([]);
  expect(rest.flat().sort()).toEqual(small.toSorted());
  expect(await pages(directory, {}, 10)).toHaveLength(1);
});
