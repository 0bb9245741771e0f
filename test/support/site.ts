// A whole site for one test file: real Envoy, real replicas, real Redis, a recording origin and an issuer.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { parse, stringify } from 'yaml';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { freePort } from '../../src/dev/ports.ts';
import { createSigner } from '../../src/dev/signer.ts';
import { type StackOptions, startStack } from '../../src/dev/stack.ts';
import { JWT_BEARER_GRANT, PATHS } from '../../src/protocol/names.ts';
import type { Wiring } from '../../src/protocol/request.ts';
import { open, openSocket, type Reply, type SendOptions, send } from './http.ts';
import { startOrigin } from './origin.ts';
import { PLATFORMS, type Platform } from './platforms.ts';
import { until } from './until.ts';

const TEST_WIRING = (process.env.ADMITD_TEST_WIRING ?? 'both') as Wiring;
export const ISSUER = 'https://issuer.test';

/**
 * YAML or an object. Unless it says otherwise: `site` is the edge's URL; the one issuer is `test`, with the task claim
 * `task` and the tenant claim `org`; and each offer is open to that issuer.
 */
type PolicyDraft = string | Record<string, any>;
type PolicyOption = PolicyDraft | ((given: { edge: string; issuer: Record<string, string> }) => PolicyDraft);

export interface SiteOptions extends Partial<Omit<StackOptions, 'policyFile' | 'eventsFile' | 'editEnvoy'>> {
  policy: PolicyOption;
  editEnvoy?(bootstrap: any): void;
  /** Whose settings Envoy has, if not admitd's own. */
  platform?: Platform;
}

function expectOk(reply: Reply, what: string) {
  if (reply.status >= 300) throw new Error(`${what} gave ${reply.status}: ${reply.text}`);
  return reply.json;
}

/** The sum of a metric's series that have the labels, over Prometheus's text format. */
export function sumMetric(text: string, name: string, labels: Record<string, string> = {}) {
  const wanted = Object.entries(labels).map(([label, value]) => new RegExp(`[{,]${label}="${value}"`));
  return text
    .split('\n')
    .filter((line) => line.split(/[{ ]/)[0] === name && wanted.every((label) => label.test(line)))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export async function startSite(options: SiteOptions) {
  const folder = scratchFolder();
  const [policyFile, eventsFile] = [join(folder, 'policy.yaml'), join(folder, 'events.jsonl')];
  const [origin, signer, port] = await Promise.all([startOrigin(), createSigner(), options.port ?? freePort()]);
  const edge = `${options.envoyOptions?.tls ? 'https' : 'http'}://127.0.0.1:${port}`;
  const issuer = { name: 'test', issuer: ISSUER, keys: signer.keysFile, task_claim: 'task', tenant_claim: 'org' };
  let audience = edge;

  /** Replaces the policy file. Replicas reload it in their own time, so wait for the effect with `until`. */
  function writePolicy(given: PolicyOption) {
    const draft = typeof given === 'function' ? given({ edge, issuer }) : given;
    const policy = { site: edge, issuers: [issuer], ...(typeof draft === 'string' ? parse(draft) : draft) };
    const offers = Object.entries<object>(policy.offers ?? {});
    policy.offers = Object.fromEntries(offers.map(([name, offer]) => [name, { issuers: ['test'], ...offer }]));
    audience = policy.site;
    writeFileSync(`${policyFile}.new`, stringify(policy, { aliasDuplicateObjects: false }));
    renameSync(`${policyFile}.new`, policyFile);
  }
  writePolicy(options.policy);

  const defaults = { replicas: 2, wiring: TEST_WIRING, origin: origin.url };
  const { platform = process.env.ADMITD_TEST_EDGE as Platform | undefined } = options;
  const editEnvoy = (bootstrap: object) => {
    if (platform) PLATFORMS[platform](bootstrap);
    options.editEnvoy?.(bootstrap);
  };
  const stack = await startStack({ ...defaults, ...options, port, policyFile, eventsFile, editEnvoy }).catch(
    async (error) => {
      await origin.stop();
      throw error;
    },
  );
  let client: Redis | undefined;

  const site = {
    ...stack,
    wiring: options.wiring ?? TEST_WIRING,
    origin,
    signer,
    policyFile,
    eventsFile,
    writePolicy,

    send: (path: string, how?: SendOptions) => send(edge, path, how),
    open: (path: string, how?: SendOptions) => open(edge, path, how),
    openSocket: (path: string, how?: SendOptions) => openSocket(edge, path, how),

    /** A workload JWT. By default it names a new task of a new subject, so tests share no budget below the tenant's. */
    jwt(claims: Record<string, unknown> = {}) {
      const name = randomUUID().slice(0, 8);
      return signer.sign({
        iss: ISSUER,
        aud: audience,
        sub: `agent-${name}`,
        task: `task-${name}`,
        org: 'acme',
        ...claims,
      });
    },

    /** The reply as it came. `terms` is the request's body; `purpose` may be left out. */
    negotiate: (jwt: string, terms: Record<string, unknown>) =>
      site.send(PATHS.contracts, { token: jwt, json: { purpose: 'a test', ...terms } }),

    /** The reply as it came. */
    requestToken: (jwt: string, form: Record<string, string>) =>
      site.send(PATHS.token, { form: { grant_type: JWT_BEARER_GRANT, assertion: jwt, ...form } }),

    async token(jwt: string, contract: string, scope = 'read'): Promise<string> {
      return expectOk(await site.requestToken(jwt, { contract, scope }), 'the token endpoint').access_token;
    },

    /** A contract on the offer and a token for it, which can mutate if the contract has mutations. */
    async admit(
      offer: string,
      given: { jwt?: string; claims?: Record<string, unknown>; terms?: object; scope?: string } = {},
    ) {
      const jwt = given.jwt ?? (await site.jwt(given.claims));
      const contract = expectOk(await site.negotiate(jwt, { offer, ...given.terms }), 'negotiation');
      const scope = given.scope ?? (contract.budget.mutations > 0 ? 'read mutate' : 'read');
      return { jwt, contract, id: contract.id as string, token: await site.token(jwt, contract.id, scope) };
    },

    /** Calls the operator API of a running replica: GET, or POST if there is `json`. */
    operator(path: string, how?: SendOptions) {
      const replica = stack.replicas.find(({ running }) => running)!;
      return send(replica.operator, path, { token: stack.operatorToken, ...how });
    },

    async revoke(id: string, reason = 'a test') {
      return expectOk(await site.operator(`/v1/contracts/${id}/revoke`, { json: { reason } }), 'revocation');
    },

    /** The events that all replicas have written so far and that have these members. */
    events(members: Record<string, unknown> = {}): any[] {
      const lines = existsSync(eventsFile) ? readFileSync(eventsFile, 'utf8').split('\n').slice(0, -1) : [];
      const wanted = Object.entries(members);
      return lines
        .map((line) => JSON.parse(line))
        .filter((event) => wanted.every(([key, value]) => event[key] === value));
    },

    /** Summed over the running replicas. */
    async metric(name: string, labels?: Record<string, string>) {
      const running = stack.replicas.filter(({ running }) => running);
      const pages = await Promise.all(running.map(({ metrics }) => send(metrics, '/metrics')));
      return sumMetric(pages.map(({ text }) => text).join('\n'), name, labels);
    },

    /** Waits until Envoy takes for healthy exactly the replicas that are running. */
    settle: () =>
      until(async () => {
        const { text } = await send(stack.envoy.admin, '/stats?filter=^cluster.admitd.*membership_healthy$');
        const healthy = text
          .trim()
          .split('\n')
          .map((line) => Number(line.split(': ')[1]));
        return healthy.every((count) => count === stack.replicas.filter(({ running }) => running).length);
      }),

    /** A connection to the site's Redis. */
    redisClient() {
      client ??= new Redis(stack.redisUrl).on('error', () => {});
      return client;
    },

    async stop() {
      client?.disconnect();
      await stack.stop();
      await origin.stop();
    },
  };
  return site;
}

export type Site = Awaited<ReturnType<typeof startSite>>;
