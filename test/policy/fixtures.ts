import { fileURLToPath } from 'node:url';
import { PolicyError, parsePolicy } from '../../src/policy/load.ts';
import { readTarget } from '../../src/policy/target.ts';
import { isRefusal } from '../../src/protocol/reasons.ts';

export const FULL = fileURLToPath(new URL('full.yaml', import.meta.url));
export const SITE = 'site: https://api.example.com\n';
export const ISSUER = 'issuers: { name: acme, issuer: https://id.acme.example, task_claim: task }\n';

export const policyOf = (text, options = {}) => parsePolicy(SITE + text, 'policy.yaml', options);
export const withRoutes = (...routes) => policyOf(`routes:\n${routes.map((route) => `  - ${route}\n`).join('')}`);
export const offerText = (settings) =>
  `${ISSUER}offers:\n  docs: { issuers: acme, scope: { prefix: / }, ${settings} }\n`;

export function errorsOf(load) {
  try {
    load();
    return [];
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    return error.findings.map(({ line, key, message }) => `line ${line}: ${key ? `${key}: ` : ''}${message}`);
  }
}

/** `line` is a path, after a method if that is not GET. */
export function read(line, { host = 'api.example.com', ...headers } = {}) {
  const [, method = 'GET', path] = /^(?:([A-Za-z]+) )?(.*)$/s.exec(line)!;
  return readTarget({ id: '1', method, host, path, headers, address: '127.0.0.1' });
}

export function targetOf(line, headers = {}) {
  const target = read(line, headers);
  if (isRefusal(target)) throw new Error(`${line}: ${target.detail}`);
  return target;
}
