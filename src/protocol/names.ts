/** Header names, in the lower case in which Envoy and Node hand them over. */
export const HEADERS = {
  token: 'admission-token',
  contract: 'admission-contract',
  workload: 'admission-workload',
  tenant: 'admission-tenant',
  class: 'admission-class',
  /** The verified client certificate's name, from Check to the agent API. */
  peer: 'admission-peer',
  /** On every refusal, so that one without a JSON body (HEAD, a page) can be told from an origin's answer. */
  reason: 'admission-reason',
  /** The client's address and certificate, from Envoy to the relay. */
  client: 'admission-client',
  /** The same under the relay's signature, from the relay to Check. */
  relay: 'admission-relay',
  /** A replay's true Content-Type, or none if empty, from the stream to the relay. */
  contentType: 'admission-content-type',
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
  openApi: '/admission/openapi.json',
  problems: '/admission/problems',
  contracts: '/admission/contracts',
  token: '/admission/token',
} as const;

/** Whether Envoy always routes the path to admitd. The two OAuth documents may be left to the origin. */
export const isAgentApi = (path: string): boolean => path === PATHS.discovery || `${path}/`.startsWith(`${PATHS.api}/`);

/**
 * Every JWT that admitd signs has a header that opens with `{"kid":"admitd-`. Its base64url form lets admitd, and
 * Envoy by itself, tell those tokens from an origin's own credentials without parsing anything.
 */
export const TOKEN_PREFIX = 'eyJraWQiOiJhZG1pdGQt';

export const JWT_BEARER_GRANT = 'urn:ietf:params:oauth:grant-type:jwt-bearer';
