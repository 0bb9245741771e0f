import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { Bearers } from '../../src/admission/bearers.ts';
import { refuse } from '../../src/protocol/reasons.ts';

const grant = { contract: 'c'.repeat(28), ancestors: [], workload: 'acme/a', offer: 'docs', expiresAt: 9e12 };

test("a credential that only ends like a known token gets nothing from that token's place in the cache", async () => {
  const known = `genuine.${'s'.repeat(64)}`;
  const tokens = { verify: async (token) => (token === known ? grant : refuse('token_invalid')) };
  const bearers = new Bearers(tokens, { onWithdrawal() {} }, { current: {}, onChange() {} });
  await bearers.verify(known);

  expect(bearers.recall(known)).toMatchObject({ grant });
  expect(bearers.recall(known.replace('genuine', 'altered'))).toBeUndefined();
  bearers.close();
});

test('more tokens than the heap could hold do not exhaust it', async () => {
  const script = `
    import { Bearers } from './dist/admission/bearers.js';
    const scope = JSON.stringify(Array.from({ length: 40 }, (_, n) => ({ methods: ['GET'], prefix: '/docs/' + n })));
    const tokens = { verify: async () => ({ ...${JSON.stringify(grant)}, scope: JSON.parse(scope) }) };
    const bearers = new Bearers(tokens, { onWithdrawal() {} }, { current: {}, onChange() {} });
    let last;
    for (let n = 0; n < 30_000; n++) await bearers.verify((last = Buffer.from(String(n).padStart(3400)).toString()));
    console.log(bearers.recall(last).grant.offer);`;
  const flags = ['--max-old-space-size=128', '--max-semi-space-size=4', '--input-type=module', '--eval', script];
  expect((await promisify(execFile)(process.execPath, flags)).stdout).toBe('docs\n');
});
