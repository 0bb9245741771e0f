import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../src/dev/leftovers.ts';
import { JWT_BEARER_GRANT, PATHS } from '../../src/protocol/names.ts';
import { runAdmitd, runProgram } from '../support/command.ts';
import { startDev } from '../support/dev.ts';
import { freePort, send, startOrigin, startRedis, until } from '../support/index.ts';

const OWN_POLICY = `
site: https://shop.test
issuers:
  - { name: acme, issuer: https://id.acme.test, keys: ./missing.json, task_claim: /run/id, tenant_claim: org }
offers:
  docs: { issuers: [acme], scope: [{ prefix: /docs }] }
`;

function ownPolicy() {
  const file = join(scratchFolder(), 'my policy.yaml');
  writeFileSync(file, OWN_POLICY);
  return file;
}

/** The live processes that `pid` started. */
async function childrenOf(pid: number) {
  return (await runProgram('pgrep', ['-P', String(pid)])).stdout.trim().split('\n');
}

async function areGone(pids: string[]) {
  const { stdout } = await runProgram('ps', ['-o', 'state=', '-p', pids.join(',')]);
  return /^[Z\s]*$/.test(stdout);
}

test('the demo takes an agent through a contract, its curl lines work, and SIGKILL leaves nothing behind', async () => {
  const { child, output } = await startDev(['--demo']);
  expect(output.stdout.match(/(?<=-> )4\d\d \w+/g)).toEqual([
    '401 token_missing',
    '403 out_of_scope',
    '429 in_flight_exceeded',
    '403 contract_revoked',
  ]);

  const byHand = await runProgram('sh', ['-ec', output.stdout.match(/^ {2}(curl |[A-Z]+=).*$/gm).join('\n')]);
  expect(byHand.stdout).toMatch(/token_missing.*HTTP\/1.1 200.*out_of_scope.*"state":"revoked".*contract_revoked/s);

  const policyFile = /Policy +(\S+)/.exec(output.stdout)![1];
  const children = await childrenOf(child.pid);
  expect(children.length).toBeGreaterThanOrEqual(3);
  child.kill('SIGKILL');
  await until(() => areGone(children));
  expect(existsSync(policyFile)).toBe(false);
});

test("it runs the user's policy, origin and Redis, outlives a replica, and stops everything on SIGTERM", async () => {
  const [origin, redis, port] = await Promise.all([startOrigin(), startRedis(), freePort()]);
  onTestFinished(async () => void (await Promise.all([origin.stop(), redis.kill()])));
  const policy = ownPolicy();
  const events = `${policy}.events`;
  const given = ['--policy', policy, '--origin', origin.url, '--redis', redis.url, '--port', String(port)];
  const dev = await startDev([...given, '--events', events, '--replicas', '2', '--sample-issuer', '--json']);
  const replica = {
    pid: expect.any(Number),
    grpc: expect.stringMatching(/^http:/),
    metrics: expect.stringMatching(/^http:/),
  };
  expect(dev).toMatchObject({ edge: `http://127.0.0.1:${port}`, redis: redis.url, replicas: [replica, replica] });

  const assertion = (await send(dev.issuer, '/jwt?sub=crawler&task=7&tenant=north')).text;
  const form = { grant_type: JWT_BEARER_GRANT, assertion, scope: 'offer:docs' };
  const token = (await send(dev.edge, PATHS.token, { form })).json.access_token;
  await send(dev.edge, '/docs', { token });
  expect(origin.requests[0].headers['admission-workload']).toMatch(/north.*crawler.*7/);
  expect((await send(dev.operator, '/v1/contracts', { token: dev.operator_token })).text).toContain('crawler');
  expect((await send(dev.issuer, '/jwt', { headers: { host: 'rebound.test' } })).status).toBe(403);

  writeFileSync(policy, `${OWN_POLICY}routes: [{ prefix: /status, access: public }]\n`);
  process.kill(dev.replicas[1].pid, 'SIGKILL');
  await until(() => dev.output.stderr.includes('replica 2 ended'));
  await until(async () => (await send(dev.edge, '/status')).status === 200);
  expect((await send(dev.edge, '/docs/last', { token })).status).toBe(200);

  const children = await childrenOf(dev.child.pid);
  dev.child.kill('SIGTERM');
  expect(await dev.exited).toBe(0);
  await until(() => areGone(children));
  expect(readFileSync(events, 'utf8')).toContain('/docs/last');
  expect(redis.running).toBe(true);
});

test('a port that is in use is named, and so is the way round a missing key file', async () => {
  const origin = await startOrigin();
  onTestFinished(() => origin.stop());
  const { port } = new URL(origin.url);
  const [busy, keyless] = await Promise.all([
    runAdmitd('dev', '--port', port),
    runAdmitd('dev', '--policy', ownPolicy()),
  ]);
  expect(busy).toMatchObject({ code: 1, stderr: expect.stringContaining(`cannot listen on port ${port}`) });
  expect(keyless).toMatchObject({ code: 1, stderr: expect.stringMatching(/missing\.json.*--sample-issuer/) });
});
