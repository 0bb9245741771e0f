// How the policy and the operators' flags name a JWT's claims.
import { matching } from './shapes.ts';

/** A claim's name, or a JSON Pointer to a nested one. */
export function claimPath(typed: string): string[] {
  if (!typed.startsWith('/')) return [typed];
  return typed
    .slice(1)
    .split('/')
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** What lies at the path, or undefined. */
export function claimAt(claims: unknown, path: readonly string[]): unknown {
  let claim = claims;
  for (const step of path) {
    if (typeof claim !== 'object' || claim === null || !Object.hasOwn(claim, step)) return undefined;
    claim = Reflect.get(claim, step);
  }
  return claim;
}

export const claimSchema = matching("a claim's name or a JSON Pointer such as /a/b", /^[^/]|^(\/([^/~]|~[01])+)+$/);
