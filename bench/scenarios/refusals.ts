import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { decodeJwt, decodeProtectedHeader } from 'jose';
import { pino } from 'pino';
import { loadSigningKeys } from '../../src/identity/signing-keys.ts';
import { PATHS } from '../../src/protocol/names.ts';
import type { Reason } from '../../src/protocol/reasons.ts';
import { admit } from '../clients/agent.ts';
import { asking, CHECK } from '../clients/envoy-calls.ts';
import { openEventStream } from '../clients/held.ts';
import { bearer, type HttpRequest } from '../clients/http.ts';
import { revoke } from '../clients/operator.ts';
import type { Scenario } from '../context.ts';
import { compare, SERVICE_US, type Subject, TOTAL_US, warmUp } from '../measure/compare.ts';
import { medianOf } from '../measure/figures.ts';
import { atMost } from '../report.ts';
import { checking, checkingEmpty } from '../rigs/checks.ts';
import { PAGE_PATH } from '../rigs/page.ts';
import { startEmptyServer } from '../rigs/server.ts';
import { type Site, startSite } from '../rigs/site.ts';
import { brief } from '../settings.ts';

const page = (token: string, path = PAGE_PATH): HttpRequest => ({ path, headers: bearer(token) });
const order = (token: string): HttpRequest => ({ method: 'POST', path: '/orders', headers: bearer(token) });

/** The token with a signature of the right form that no key made. */
const forge = (token: string): string => token.replace(/[^.]+$/, randomBytes(64).toString('base64url'));

async function expire(site: Site, token: string): Promise<string> {
  const keys = await loadSigningKeys(site.stack.signingKeysFile, pino({ enabled: false }));
  const { iat, exp, ...claims } = decodeJwt(token);
  const aged = { ...claims, iat: iat! - 3600, exp: exp! - 3600 };
  return keys.sign(decodeProtectedHeader(token).typ!, aged).finally(() => keys.close());
}

/** A request that gets each refusal for as long as the scenario lasts. */
async function refusedRequests(site: Site): Promise<Partial<Record<Reason, HttpRequest>>> {
  const { token } = await admit(site);
  const expiring = await admit(site, { ttl: '2s' });
  const revoked = await admit(site);
  await revoke(site, revoked.id);
  const ended = await admit(site);
  await site.agentApi.send({ method: 'DELETE', ...page(ended.credential, `${PATHS.contracts}/${ended.id}`) });
  const spent = await admit(site, { budget: { requests: 1, mutations: 0 } });
  await site.edge.send(page(spent.token));
  const readOnly = await admit(site, { budget: { mutations: 0 } }, 'read mutate');
  const slow = await admit(site, { budget: { rate: '1/h' } });
  await site.edge.send(page(slow.token));
  const busy = await admit(site, { budget: { in_flight: 1 } });
  await openEventStream(site.stack.edge, busy.token);
  await sleep(2000);
  return {
    contract_revoked: page(revoked.token),
    contract_expired: page(expiring.token),
    contract_inactive: page(ended.token),
    request_ambiguous: page(token, '/docs/%2e%2e/admin'),
    token_missing: { path: PAGE_PATH },
    token_expired: page(await expire(site, token)),
    token_invalid: page(forge(token)),
    out_of_scope: page(token, '/admin'),
    class_not_granted: order(token),
    requests_exhausted: page(spent.token),
    mutations_exhausted: order(readOnly.token),
    rate_exceeded: page(slow.token),
    in_flight_exceeded: page(busy.token),
  };
}

export const refusals: Scenario = {
  name: 'refusals',
  summary: 'each kind of refusal at the gRPC port, beside an allow and the empty handler',
  async run(context) {
    const empty = await startEmptyServer(context);
    // The allowed Checks have a site of their own, or the refusals would pay for clearing their lapsed slots.
    const allowing = await startSite(context);
    const site = await startSite(context);
    const { token } = await admit(allowing);

    const refused: Record<string, Subject> = {};
    for (const [reason, request] of Object.entries(await refusedRequests(site))) {
      refused[reason] = checking(site, request, reason);
    }
    const genuine = (await admit(site)).token;
    refused['token_invalid, a new forgery each time'] = site.direct(
      asking(site.grpc, CHECK, () => CHECK.encode(page(forge(genuine))), 'token_invalid'),
    );

    const subjects = {
      'Empty handler': checkingEmpty(empty, page(token)),
      Allowed: checking(allowing, page(token)),
      ...refused,
    };
    // The refusals warm one process together, while these two have a process each.
    for (const subject of [subjects['Empty handler'], subjects.Allowed]) await warmUp(subject, context.settings);
    const rows = await compare(subjects, brief(context.settings));

    const cost = (row: string): number => medianOf(rows, row, TOTAL_US);
    const dearest = Object.keys(refused).toSorted((a, b) => cost(b) - cost(a));
    const overAllow = dearest.filter((row, index) => index === 0 || cost(row) > cost('Allowed'));
    const revokedRatio = cost('contract_revoked') / medianOf(rows, 'Empty handler', SERVICE_US);
    return {
      tables: [{ title: 'Refusals at the gRPC port', rows }],
      targets: [
        atMost(1.25, 'CPU to refuse a revoked contract ÷ the empty handler', revokedRatio),
        ...overAllow.map((row) => atMost(1, `CPU of ${row} ÷ an allow`, cost(row) / cost('Allowed'))),
      ],
    };
  },
};
