import type { Rules } from './model.ts';

/** The class and cost of a `tools/call` on an MCP route. A tool is a mutation unless the policy lists it. */
export function priceOfTool({ mcp, cost }: Rules, tool: string): Pick<Rules, 'class' | 'cost'> {
  return { class: mcp?.readTools.has(tool) ? 'read' : 'mutate', cost: mcp?.toolCosts.get(tool) ?? cost };
}
