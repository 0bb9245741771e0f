import { admit } from '../clients/agent.ts';
import { postJson } from '../clients/http.ts';
import type { Scenario } from '../context.ts';
import { compare, type Subject, warmUp } from '../measure/compare.ts';
import { startSite } from '../rigs/site.ts';
import { brief } from '../settings.ts';

const ROUTES = [
  { path: '/mcp', mcp: { read_tools: ['search'] } },
  { path: '/orders/search', methods: ['POST'], class: 'read' },
];

function toolCall(name: string, rows: number): object {
  const items = Array.from({ length: rows }, (_, n) => ({ id: n, text: 'a line of a document'.padEnd(45, '.') }));
  return { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: { items } } };
}

export const mcp: Scenario = {
  name: 'mcp',
  summary: 'a tool call decided from its body, beside the same POST on an ordinary route',
  async run(context) {
    const site = await startSite(context, { routes: ROUTES });
    const { token } = await admit(site);
    const posting = (path: string, message: object, status = 200): Subject => {
      const request = postJson(path, token, message);
      return site.throughEnvoy(() => site.edge.send(request, status), status === 200 ? 1 : 0);
    };
    const small = posting('/mcp', toolCall('search', 1));
    await warmUp(small, context.settings);
    const subjects = {
      'Small, ordinary route': posting('/orders/search', toolCall('search', 1)),
      'Small, MCP': small,
      'Small, MCP, refused': posting('/mcp', toolCall('delete', 1), 403),
      '64 KiB, ordinary route': posting('/orders/search', toolCall('search', 1000)),
      '64 KiB, MCP': posting('/mcp', toolCall('search', 1000)),
    };
    const rows = await compare(subjects, { ...brief(context.settings), concurrency: 16 });
    return { tables: [{ title: 'MCP through Envoy', rows }] };
  },
};
