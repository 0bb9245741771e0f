import { expect, test } from 'vitest';
import { readOperatorSettings } from '../../src/cli/operator-settings.ts';
import { WEBHOOK_SECRET } from './fixtures.ts';

const SECRET = 'a-long-enough-secret';
const oidc = { operatorIssuer: 'https://id.example', operatorAudience: 'admitd', operatorRoles: 'admin=sre' };
const hook = { operatorToken: SECRET, approvalWebhook: 'https://hooks.example/a' };

test.each([
  [{}, /no operator could sign in/],
  [{ operatorToken: ' \n' }, /no operator could sign in/],
  [{ operatorToken: 'secret' }, /--operator-token: a token is 16 or more/],
  [{ operatorTokens: SECRET }, /item 1: expected NAME:ROLE:TOKEN/],
  [{ operatorTokens: `a:${SECRET}:admin` }, /item 1: the role must be one of/],
  [{ operatorTokens: `admitd:admin:${SECRET}` }, /kept for admitd's own changes/],
  [{ operatorToken: SECRET, operatorTokens: `a:viewer:${SECRET}` }, /the same token/],
  [{ ...oidc, operatorAudience: undefined }, /needs all of/],
  [{ ...oidc, operatorRoles: 'sre=admin' }, /the role must be one of/],
  [{ ...oidc, operatorIssuer: 'http://id.example' }, /keys must come over https/],
  [hook, /need each other/],
  [{ ...hook, approvalWebhookSecret: SECRET }, /24 or more bytes in base64/],
  [{ ...hook, approvalWebhook: 'hooks.example', approvalWebhookSecret: WEBHOOK_SECRET }, /expected a URL/],
])('%j is refused with its cause, and with no secret in the message', (flags, cause) => {
  expect(() => readOperatorSettings(flags)).toThrow(cause);
  expect(() => readOperatorSettings(flags)).not.toThrow(SECRET);
});

test('tokens from a file, with its line ends and spaces, read the same as on one line', () => {
  const clean = readOperatorSettings({
    operatorToken: SECRET,
    operatorTokens: `a:viewer:${SECRET}1,b:admin:${SECRET}:2`,
  });
  const saved = `\ufeffa: Viewer: ${SECRET}1\r\nb:admin:${SECRET}:2,\r\n`;
  expect(readOperatorSettings({ operatorToken: `${SECRET}\n`, operatorTokens: saved })).toEqual(clean);
  expect(clean.tokens.map(({ token }) => token)).toEqual([`${SECRET}1`, `${SECRET}:2`, SECRET]);
});
