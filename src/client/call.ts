// A call of fetch, in a form that can be sent more than once and led through redirects.

const REDIRECTS = [301, 302, 303, 307, 308];
const BODY_HEADERS = ['content-type', 'content-length', 'content-encoding', 'content-language', 'content-location'];
/** What fetch itself keeps from another origin, and what the caller may have meant for admitd. */
const CREDENTIALS = ['authorization', 'proxy-authorization', 'cookie', 'host', 'admission-token', 'dpop'];

export interface Call {
  readonly url: URL;
  readonly method: string;
  /** The caller's own: the client's token, proof and key are added to a copy for each attempt. */
  readonly headers: Headers;
  /** A stream can be sent once only. */
  readonly body: Blob | ReadableStream | null;
  /** Held because its signal follows the caller's only for as long as it lives. */
  readonly request: Request;
  /** Carries what is particular to a runtime, such as Node's `dispatcher`. */
  readonly init?: RequestInit;
}

export async function readCall(input: string | URL | Request, init?: RequestInit): Promise<Call> {
  const request = new Request(input, init);
  const given = init?.body;
  let body: Call['body'] = request.body;
  if (given instanceof Blob) body = given;
  else if (body && !(Symbol.asyncIterator in Object(given))) body = new Blob([await request.arrayBuffer()]);
  return { url: new URL(request.url), method: request.method, headers: request.headers, body, request, init };
}

export function initOf({ init, method, body, request }: Call, headers: Headers): RequestInit {
  return { ...init, method, headers, body, signal: request.signal, redirect: 'manual', duplex: 'half' };
}

export const isRedirect = (response: Response): boolean =>
  REDIRECTS.includes(response.status) && response.headers.has('location');

/** The call that a redirect asks for, by the rules of fetch. */
export function redirected(call: Call, { status, headers: answer }: Response): Call {
  const url = new URL(answer.get('location') ?? '', call.url);
  if (!/^https?:$/.test(url.protocol)) throw new TypeError(`${call.url} redirects to a URL that is not HTTP`);
  const headers = new Headers(call.headers);
  if (url.origin !== call.url.origin) for (const name of CREDENTIALS) headers.delete(name);
  if (status === 303 ? call.method !== 'HEAD' : status < 303 && call.method === 'POST') {
    for (const name of BODY_HEADERS) headers.delete(name);
    return { ...call, url, headers, method: 'GET', body: null };
  }
  if (call.body instanceof ReadableStream) throw new TypeError(`${call.url} redirects, and a stream cannot be resent`);
  return { ...call, url, headers };
}
