/** Lower-case names. A repeated header's values are joined by commas, and cookies by semicolons. */
export type RequestHeaders = Readonly<Record<string, string | undefined>>;

/** An HTTP request as the edge saw it, with nothing particular to the way it reached admitd. */
export interface EdgeRequest {
  readonly id: string;
  readonly method: string;
  readonly host: string;
  /** As sent: not decoded, with the query. */
  readonly path: string;
  readonly headers: RequestHeaders;
  /** The address of the edge's peer. */
  readonly address: string;
  /** The URI SAN of the client certificate that the edge verified. */
  readonly principal?: string;
}

export const isSafeMethod = (method: string): boolean => method === 'GET' || method === 'HEAD' || method === 'OPTIONS';

/** Where ext_authz and ext_proc sit: both filters, the first alone, or the second alone. */
export const WIRINGS = ['both', 'authz', 'proc'] as const;
export type Wiring = (typeof WIRINGS)[number];
