import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { Client, StaticPrivateKeyJwtProvider, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { inParallel, type Site, startSite, tally, until } from '../support/index.ts';

let site: Site;
let ran: string[];

function makeServer() {
  const server = new McpServer({ name: 'shop', version: '1' });
  for (const name of ['search', 'report', 'order', 'refund']) {
    server.registerTool(name, {}, async () => {
      ran.push(name);
      return { content: [{ type: 'text', text: `${name} ran` }] };
    });
  }
  return server;
}

beforeAll(async () => {
  site = await startSite({
    policy: `
routes:
  - { prefix: /mcp, mcp: { read_tools: [search, report], tool_costs: { report: 10 }, max_request: 64KiB } }
offers:
  shop:
    scope: [{ prefix: /mcp, tools: [search, report, order] }]
    budget: { in_flight: 1, requests: 100, mutations: 1 }
    approval: auto
`,
  });
  const parsed = ({ body }) => (body.length > 0 ? JSON.parse(body) : undefined);
  const session = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await makeServer().connect(session);
  site.origin.handle('/mcp/session', (seen, response) => session.handleRequest(response.req, response, parsed(seen)));
  const stateless = toNodeHandler(createMcpHandler(makeServer));
  site.origin.handle('/mcp/stateless', (seen, response) => stateless(response.req, response, parsed(seen)));
});
afterAll(() => site.stop());
beforeEach(() => {
  site.origin.reset();
  ran = [];
});

const call = (name: string) => ({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name } });

test.each([
  ['session', 'legacy'],
  ['stateless', { pin: '2026-07-28' }],
])(
  "the SDK's client gets a contract, calls a read tool, is refused another, and is cut off (%s)",
  async (path, mode) => {
    const authProvider = new StaticPrivateKeyJwtProvider({
      clientId: 'agent',
      jwtBearerAssertion: await site.jwt(),
      scope: 'offer:shop',
      expectedIssuer: site.edge,
    });
    const client = new Client({ name: 'agent', version: '1' }, { versionNegotiation: { mode } });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${site.edge}/mcp/${path}`), { authProvider }));
    if (path === 'stateless') await client.listen({ toolsListChanged: true });
    const listener = await until(() =>
      site.origin.requests.find(({ method, body }) => method === 'GET' || body.includes('listen')),
    );

    expect(await client.callTool({ name: 'search' })).toMatchObject({ content: [{ text: 'search ran' }] });
    await expect(client.callTool({ name: 'order' })).rejects.toThrow(/class_not_granted/);
    await expect(client.callTool({ name: 'refund' })).rejects.toThrow(/out_of_scope/);
    expect(listener.state).toBe('open');

    const contract = listener.headers['admission-contract'] as string;
    await site.revoke(contract);
    await until(() => listener.state === 'aborted');
    await expect(client.callTool({ name: 'search' })).rejects.toThrow(/contract_revoked/);
    expect(ran).toEqual(['search']);
    await until(() => site.events({ contract, tool: 'search', class: 'read', decision: 'allow' }).length === 1);
    await until(() => site.events({ contract, tool: 'order', class: 'mutate', decision: 'deny' }).length === 1);
    await client.close();
  },
);

test('a tool spends its cost, and a mutation unless the policy lists it', async () => {
  const { id, token } = await site.admit('shop');
  const replies = await inParallel(4, 1, (index) =>
    site.send('/mcp', { token, json: call(['report', 'order', 'order', 'search'][index]!) }),
  );

  expect(tally(replies)).toEqual({ 200: 3, mutations_exhausted: 1 });
  expect(site.origin.requests.map(({ headers }) => headers['admission-class'])).toEqual(['read', 'mutate', 'read']);
  expect((await site.operator(`/v1/contracts/${id}`)).json.remaining).toMatchObject({ requests: 88, mutations: 0 });
  await until(() => site.events({ event: 'decision', contract: id }).length === 4);
});

test.each([
  ['request_ambiguous', { body: '{"method":"tools/call","params":{"name":"order","name":"search"}}' }],
  ['request_ambiguous', { json: call('order'), headers: { 'mcp-method': 'tools/call', 'mcp-name': 'search' } }],
  ['request_ambiguous', { json: call('search'), headers: { 'mcp-method': 'subscriptions/listen' } }],
  ['request_ambiguous', { body: gzipSync(JSON.stringify(call('order'))), headers: { 'content-encoding': 'gzip' } }],
  ['request_ambiguous', { json: call('search'), headers: { 'content-type': 'application/json; charset=utf-7' } }],
  ['request_invalid', { method: 'POST' }],
  ['out_of_scope', { json: { method: 'admin/wipe' } }],
  ['body_too_large', { json: { ...call('search'), padding: 'x'.repeat(70_000) } }],
  [
    'body_too_large',
    { json: { ...call('search'), padding: 'x'.repeat(70_000) }, headers: { 'transfer-encoding': 'chunked' } },
  ],
])('%s costs nothing and never reaches the origin (%#)', async (reason, how) => {
  const { id, token } = await site.admit('shop');
  expect((await site.send('/mcp', { token, ...how })).json.reason).toBe(reason);
  expect(site.origin.requests).toEqual([]);
  expect((await site.operator(`/v1/contracts/${id}`)).json.remaining.requests).toBe(100);
});

test('listening streams have a cap of their own, beside the working slots', async () => {
  const { token } = await site.admit('shop', { scope: 'read' });
  const listener = await site.open('/mcp?sse', { token });

  expect((await site.send('/mcp?sse', { token })).json.reason).toBe('in_flight_exceeded');
  expect(
    (await site.send('/mcp', { token, json: call('search'), headers: { 'mcp-name': '=?base64?c2VhcmNo?=' } })).status,
  ).toBe(200);
  expect((await site.send('/mcp', { token, method: 'DELETE' })).status).toBe(200);
  expect((await site.send('/mcp', { token, method: 'PUT' })).json.reason).toBe('class_not_granted');
  listener.abort();
});

test('a WebSocket is no way around a list of tools', async () => {
  const { token } = await site.admit('shop');
  await expect(site.openSocket('/mcp', { token })).rejects.toMatchObject({ json: { reason: 'request_ambiguous' } });
  expect(site.origin.requests).toEqual([]);
});
