// What the tests of keyed writes through Envoy share.
import { randomUUID } from 'node:crypto';
import { type SendOptions, type Site, until } from '../support/index.ts';

export const OFFER = {
  scope: [{ methods: ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'], prefix: '/' }],
  budget: { in_flight: 256, requests: 1_000_000, mutations: 100_000 },
  approval: 'auto',
};

/** One write with a key and a path of its own. With a token, that goes where it leaves Authorization to the origin. */
export function keyedWrite(
  site: Site,
  token: string | undefined,
  prefix = '/orders',
  query = '',
  usual: SendOptions = {},
) {
  const key = randomUUID();
  const path = `${prefix}/${key}`;
  const options = (how: SendOptions = {}) => ({
    method: 'POST',
    body: 'one order',
    ...usual,
    ...how,
    headers: { 'idempotency-key': key, 'admission-token': token, ...usual.headers, ...how.headers },
  });
  const write = {
    key,
    path,
    send: (how?: SendOptions, to = path + query) => site.send(to, options(how)),
    open: (how?: SendOptions) => site.open(path + query, options(how)),
    runs: () => site.origin.seen(path),
    /** Retries for as long as the first attempt is running. */
    retry: (how?: SendOptions) =>
      until(async () => {
        const reply = await write.send(how);
        return reply.status !== 409 && reply;
      }),
    /** Sends it, and hangs up once the origin has it. Gives the origin's record. */
    async abandon(how?: SendOptions) {
      const leaving = new AbortController();
      const left = write.send({ ...how, signal: leaving.signal }).catch(() => {});
      const seen = await until(() => write.runs().find(({ body, state }) => body.length > 0 && state === 'open'));
      leaving.abort();
      await left;
      return seen;
    },
  };
  return write;
}

export async function spent(site: Site, id: string) {
  const { budget, remaining } = (await site.operator(`/v1/contracts/${id}`)).json;
  const [requests, mutations, open] = ['requests', 'mutations', 'in_flight'].map(
    (name) => budget[name] - remaining[name],
  );
  return { requests, mutations, open };
}
