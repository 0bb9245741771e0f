import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { renderRefusal } from '../../src/protocol/problem.ts';
import { REASONS, refuse } from '../../src/protocol/reasons.ts';

test('the manual gives every reason with its status and whether to retry', () => {
  const rows = readFileSync('docs/reasons.md', 'utf8').matchAll(/^\| `(\w+)` +\| (\d+) +\| (yes|no) /gm);
  const documented = [...rows].map(([, reason, status, retry]) => [
    reason,
    { status: Number(status), retryable: retry === 'yes' },
  ]);
  expect(documented).toHaveLength(Object.keys(REASONS).length);
  expect(REASONS).toMatchObject(Object.fromEntries(documented));
});

test("a refusal's detail stays text in a page", () => {
  const audience = { site: 'https://api.example', cors: [], headers: { accept: 'text/html' } };
  const { body } = renderRefusal(refuse('request_invalid', '<script>alert(1)</script>'), audience);
  expect(body).toContain('&lt;script&gt;');
  expect(body).not.toContain('<script>');
});
