import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { builtFile } from '../../src/dev/leftovers.ts';
import type { Site } from '../support/index.ts';

export const POLICY = `
routes:
  - { prefix: /trial, mode: shadow }
offers:
  docs:
    scope: [{ methods: [GET], prefix: /docs }]
    budget: { requests: 1000 }
  strict:
    scope: [{ methods: [GET], prefix: /docs }]
    revoke_after: { refusals: 20, within: 1m }
  brief:
    scope: [{ methods: [GET], prefix: /docs }]
    revoke_after: { refusals: 6, within: 1s }
  orders:
    scope: [{ methods: [GET, POST], prefix: /orders }]
    budget: { requests: 100, mutations: 10 }
`;

export const TOKENS = { viewer: 'viewer-token-0123456789', approver: 'approver-token-0123456789' };
export const TOKEN_FLAGS = ['--operator-tokens', `wall:viewer:${TOKENS.viewer},desk:approver:${TOKENS.approver}`];

/** Markup, a terminal's title and screen-clearing escapes, a forged row, and a right-to-left override. */
export const HOSTILE = '<img src=x onerror=alert(1)>\x1b]0;title\x07\x9b2J\nforged row \u202etxt.exe';
export const HOSTILE_SHOWN =
  '<img src=x onerror=alert(1)>\\u001b]0;title\\u0007\\u009b2J\\u000aforged row \\u202etxt.exe';

/** Asks for a contract that needs approval. */
export async function ask(site: Site, purpose = 'a test', claims = {}) {
  const jwt = await site.jwt(claims);
  return { jwt, ...(await site.negotiate(jwt, { offer: 'orders', purpose })).json };
}

export async function delegate(site: Site, jwt: string, parent: string, json: object = {}) {
  const path = `/admission/contracts/${parent}/children`;
  return (await site.send(path, { token: jwt, json: { purpose: 'a part', ...json } })).json;
}

/** Starts the built CLI against the site's first replica. `done` resolves when it exits. */
export function startCli(site: Site, args: string[], env: NodeJS.ProcessEnv = {}) {
  const access = { ADMITD_OPERATOR_URL: site.replicas[0].operator, ADMITD_OPERATOR_TOKEN: site.operatorToken };
  const child = spawn(process.execPath, [builtFile('cli/main.js'), ...args], { env: { ...access, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (chunk) => {
      output[stream] += chunk;
    });
  }
  return { child, output, done: once(child, 'close').then(([code]) => ({ code, ...output })) };
}

export const WEBHOOK_SECRET = `whsec_${Buffer.from('a secret of thirty-two bytes ...').toString('base64')}`;

/** A webhook that records each notice. `answer` gives its status, or nothing to leave the request hanging. */
export async function startWebhook(answer: (contract: any, attempt: number) => number | undefined) {
  const notices: { headers: IncomingHttpHeaders; body: string; contract: any; at: number }[] = [];
  const about = (id: string) => notices.filter(({ contract }) => contract.id === id);
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const contract = JSON.parse(body).data;
    notices.push({ headers: request.headers, body, contract, at: Date.now() });
    const status = answer(contract, about(contract.id).length);
    if (status) response.writeHead(status, { location: '/elsewhere' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/notices`;
  return {
    about,
    flags: ['--approval-webhook', url, '--approval-webhook-secret', WEBHOOK_SECRET],
    stop: () => server.close().closeAllConnections(),
  };
}
