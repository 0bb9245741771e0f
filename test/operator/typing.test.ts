// Commands as people mistype them.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Site, startSite } from '../support/index.ts';
import { POLICY, startCli } from './fixtures.ts';

let site: Site;
beforeAll(async () => {
  site = await startSite({ policy: POLICY, replicas: 1 });
  site.origin.handle('/v1', (_, response) => void response.end('{"ok":true}'));
});
afterAll(() => site?.stop());

const cli = (...args: string[]) => startCli(site, args).done;
const refused = (code: number, message: RegExp) => ({ code, stdout: '', stderr: expect.stringMatching(message) });

test('a ttl with no unit changes nothing', async () => {
  const { id, contract } = await site.admit('docs');
  for (const command of [
    ['contracts', 'amend', id],
    ['bans', 'add', '--workload', contract.workload],
  ]) {
    expect(await cli(...command, '-r', 'x', '--ttl', '30')).toEqual(refused(1, /--ttl.*Give a number and a unit/));
  }
  const after = (await site.operator(`/v1/contracts/${id}`)).json;
  expect(after).toMatchObject({ state: 'active', expires_at: contract.expires_at });
});

test('an address that is not the operator API is named, and no change is reported or sent', async () => {
  const { id } = await site.admit('docs');
  for (const url of [site.origin.url, site.edge, `${site.replicas[0].operator}/v1`]) {
    const result = await cli('contracts', 'revoke', id, '-r', 'x', '--url', url);
    expect(result).toEqual(refused(6, /is not admitd's operator API/));
  }
  expect(site.origin.requests.map(({ method }) => method)).toEqual(['GET']);
});

test("--limit holds for a contract's history, and a flag that would be ignored is refused", async () => {
  const { id } = await site.admit('docs');
  for (const reason of ['first', 'second']) {
    await site.operator(`/v1/contracts/${id}/amend`, { json: { reason, ttl: '1h' } });
  }
  expect(JSON.parse((await cli('events', '--contract', id, '--limit', '1', '--json')).stdout).reason).toBe('second');
  expect(await cli('events', '--follow', '--limit', '1')).toEqual(refused(1, /--limit is for recorded changes/));
  expect(await cli('events', '--contract', id, '--tenant', 'other')).toEqual(refused(1, /not both/));
  expect(await cli('top', '--window', '5m')).toEqual(refused(1, /1m, 15m, 1h/));
});

test.each(['--grpc', '--agent', '--operator', '--relay', '--metrics', '--events'])(
  'serve names %s when it cannot use its value',
  async (flag) => {
    const files = ['--policy', site.policyFile, '--signing-keys', site.signingKeysFile, '--redis', site.redisUrl];
    const listeners = ['--grpc', '--agent', '--operator', '--relay', '--metrics'].flatMap((name) => [name, '0']);
    const value = flag === '--events' ? `${site.eventsFile}.d/events` : new URL(site.origin.url).port;
    const result = await cli('serve', ...files, ...listeners, flag, value);
    expect(result).toEqual(refused(1, new RegExp(`^admitd: ${flag}: .*(EADDRINUSE|ENOENT)`, 'm')));
  },
);

test.each(['/admission/token', '/.well-known/admission?x'])('explain does not call %s refused', async (path) => {
  expect(await cli('policy', 'explain', '--policy', site.policyFile, path)).toEqual(refused(1, /admitd's agent API/));
});
