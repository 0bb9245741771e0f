// A sample agent's way through a contract, with the sample policy. Every line that it prints is a real answer.
import { JWT_BEARER_GRANT, PATHS } from '../protocol/names.ts';

export interface DemoSite {
  readonly edge: string;
  readonly operator: string;
  readonly operatorToken: string;
  readonly issuerUrl: string;
}

const TIMEOUT_MS = 30_000;

const bearer = (token: string): Record<string, string> => ({ authorization: `Bearer ${token}` });

function post(token: string, body: object): RequestInit {
  return {
    method: 'POST',
    headers: { ...bearer(token), 'content-type': 'application/json' },
    body: JSON.stringify(body),
  };
}

/** Resolves to the time at which the response ended, cleanly or not. */
async function endOf(response: Response): Promise<number> {
  await response.arrayBuffer().catch((error: Error) => {
    if (error.name === 'TimeoutError') throw new Error('the demo expected the revocation to cut an open stream');
  });
  return performance.now();
}

export async function runDemo(site: DemoSite, print: (line: string) => void): Promise<void> {
  async function call(status: number, path: string, init: RequestInit = {}, base = site.edge): Promise<Response> {
    const response = await fetch(base + path, { ...init, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const request = `${init.method ?? 'GET'} ${path}`;
    if (response.status !== status) {
      throw new Error(
        `the demo expected ${status} from ${request}, and got ${response.status}: ${await response.text()}`,
      );
    }
    const reason = response.ok ? '' : ` ${((await response.json()) as { reason: string }).reason}`;
    print(`   ${request.padEnd(34)} -> ${status}${reason}`);
    return response;
  }

  print('1. Without a contract, the agent is refused and told where to get one.');
  await call(401, '/docs/intro');
  await (await call(200, PATHS.discovery)).arrayBuffer();

  print('2. It shows its workload JWT, negotiates a contract and gets a token.');
  const jwt = await (await fetch(`${site.issuerUrl}?task=demo`)).text();
  const terms = { offer: 'docs', purpose: 'Summarise the documentation', budget: { requests: 100 } };
  const contract = (await (await call(201, PATHS.contracts, post(jwt, terms))).json()) as {
    id: string;
    budget: object;
  };
  print(`   contract ${contract.id}, budget ${JSON.stringify(contract.budget)}`);
  const body = new URLSearchParams({ grant_type: JWT_BEARER_GRANT, assertion: jwt, contract: contract.id });
  const grant = (await (await call(200, PATHS.token, { method: 'POST', body })).json()) as { access_token: string };
  const agent = { headers: bearer(grant.access_token) };

  print('3. Within its scope it is allowed, and the origin is told who is calling.');
  print(`   ${(await (await call(200, '/docs/intro', agent)).text()).trim()}`);

  print('4. Outside its scope it is denied.');
  await call(403, '/orders', agent);

  print('5. Two open streams fill its two slots, so a third request is throttled.');
  const ends = Promise.all([await call(200, '/docs/stream', agent), await call(200, '/docs/stream', agent)].map(endOf));
  await call(429, '/docs/intro', agent);

  print('6. An operator revokes the contract in mid-stream.');
  const asked = performance.now();
  const revoke = post(site.operatorToken, { reason: 'The end of the demo' });
  const [, ended] = await Promise.all([call(200, `/v1/contracts/${contract.id}/revoke`, revoke, site.operator), ends]);
  print(`   both streams were cut ${Math.round(Math.max(...ended) - asked)} ms after the operator asked`);
  await call(403, '/docs/intro', agent);
}

/** The same steps for a POSIX shell, as a workload that the demo's revocation did not ban. */
export function curlLines({ edge, operator, operatorToken, issuerUrl }: DemoSite): string[] {
  const member = (name: string): string => `node -p 'JSON.parse(fs.readFileSync(0)).${name}'`;
  return [
    `curl -s ${edge}/docs/intro; echo`,
    `JWT=$(curl -s "${issuerUrl}?task=by-hand-$(date +%s)")`,
    `ID=$(curl -s ${edge}${PATHS.contracts} -H "Authorization: Bearer $JWT" -H 'Content-Type: application/json' -d '{"offer":"docs","purpose":"Trying it by hand"}' | ${member('id')})`,
    `TOKEN=$(curl -s ${edge}${PATHS.token} -d grant_type=${JWT_BEARER_GRANT} -d "assertion=$JWT" -d "contract=$ID" | ${member('access_token')})`,
    `curl -si ${edge}/docs/intro -H "Authorization: Bearer $TOKEN"`,
    `curl -s ${edge}/orders -H "Authorization: Bearer $TOKEN"; echo`,
    `curl -s ${operator}/v1/contracts/$ID/revoke -H 'Authorization: Bearer ${operatorToken}' -H 'Content-Type: application/json' -d '{"reason":"Done"}'; echo`,
    `curl -s ${edge}/docs/intro -H "Authorization: Bearer $TOKEN"; echo`,
  ];
}
