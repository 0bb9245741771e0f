import { expect, test } from 'vitest';
import { compilePolicy } from '../../src/policy/load.ts';
import { warningsOf } from '../../src/policy/warnings.ts';

function warnings(offer: string, route = '{ prefix: /admissions, access: public }') {
  const text = `
site: https://api.example.com
issuers: [{ name: acme, issuer: https://id.acme.example, task_claim: task }]
routes: [${route}]
offers:
  docs:
    issuers: acme
    scope: { prefix: /docs }
    ${offer}
`;
  return warningsOf(compilePolicy(text, 'policy.yaml')).map(({ key, message }) => `${key}: ${message}`);
}

test.each([
  ['subjects: reader, writer', 'offers.docs.subjects: "reader, writer" is one value'],
  ['claims: { plan: "gold,silver" }', 'offers.docs.claims.plan: "gold,silver" is one value'],
])('%s is pointed out as a list without brackets', (offer, warning) => {
  expect(warnings(offer)).toEqual([expect.stringContaining(warning)]);
});

test('a distinguished name has commas of its own', () => {
  expect(warnings('subjects: CN=reader, O=Acme')).toEqual([]);
});

test("a route on one of admitd's own paths is pointed out", () => {
  const route = '{ prefix: /admission/forms, access: public }';
  expect(warnings('', route)).toEqual(["routes[0]: has no effect: this path is admitd's own"]);
});
