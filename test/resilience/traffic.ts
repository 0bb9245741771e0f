import { Agent } from 'node:http';
import type { Site } from '../support/index.ts';

/** Serial clients that keep asking until they are stopped, and then say how they were answered. */
export function keepAsking(site: Site, path: string, token: string, clients = 2) {
  const counts: Record<string, number> = {};
  let asking = true;
  const client = async () => {
    const agent = new Agent({ keepAlive: true });
    while (asking) {
      const outcome = await site.send(path, { token, agent }).then(
        ({ json, status }) => json?.reason ?? status,
        (error) => error.code ?? error.message,
      );
      counts[outcome] = (counts[outcome] ?? 0) + 1;
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    agent.destroy();
  };
  const done = Promise.all(Array.from({ length: clients }, client));
  return {
    counts,
    async stop() {
      asking = false;
      await done;
      return counts;
    },
  };
}

/** What is left of a contract's budget. */
export const remaining = async (site: Site, { id }: { id: string }) =>
  (await site.operator(`/v1/contracts/${id}`)).json.remaining;
