/** Header names, in the lower case in which Envoy and Node hand them over. */
export const HEADERS = {
  token: 'admission-token',
  contract: 'admission-contract',
  workload: 'admission-workload',
  tenant: 'admission-tenant',
  class: 'admission-class',
  idempotencyKey: 'idempotency-key',
  replayed: 'idempotent-replayed',
} as const;

export const PATHS = {
  discovery: '/.well-known/admission',
  protectedResource: '/.well-known/oauth-protected-resource',
  authorizationServer: '/.well-known/oauth-authorization-server',
  /** Everything under this prefix is the agent API. */
  api: '/admission',
  jwks: '/admission/jwks.json',
  problems: '/admission/problems',
  contracts: '/admission/contracts',
  token: '/admission/token',
} as const;

/**
 * Every JWT that admitd signs has a header that opens with `{"kid":"admitd-`. Its base64url form lets admitd, and
 * Envoy by itself, tell those tokens from an origin's own credentials without parsing anything.
 */
export const TOKEN_PREFIX = 'eyJraWQiOiJhZG1pdGQt';

export const JWT_BEARER_GRANT = 'urn:ietf:params:oauth:grant-type:jwt-bearer';
