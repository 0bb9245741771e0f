import { type Dispatcher, Pool } from 'undici';

export interface HttpRequest {
  readonly method?: string;
  readonly path: string;
  readonly headers?: Record<string, string>;
  readonly body?: string | Buffer;
}

export interface HttpAnswer {
  readonly headers: Record<string, string | string[] | undefined>;
  readonly body: Buffer;
}

/** HTTP/1.1 with a connection for each open request, on undici's lowest layer, which makes no streams. */
export class HttpClient {
  readonly url: string;
  readonly #pool: Pool;

  constructor(url: string) {
    this.url = new URL(url).origin;
    this.#pool = new Pool(this.url, { keepAliveTimeout: 60_000, headersTimeout: 30_000, bodyTimeout: 30_000 });
  }

  /** Rejects unless the answer has the expected status. */
  send({ method = 'GET', path, headers, body }: HttpRequest, expected = 200): Promise<HttpAnswer> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let status = 0;
      let received: HttpAnswer['headers'] = {};
      const handler: Dispatcher.DispatchHandler = {
        onRequestStart() {},
        onResponseStart(_, statusCode, responseHeaders) {
          status = statusCode;
          received = responseHeaders;
        },
        onResponseData: (_, chunk) => void chunks.push(chunk),
        onResponseError: (_, error) => reject(error),
        onResponseEnd() {
          const whole = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
          if (status === expected) resolve({ headers: received, body: whole });
          else reject(new Error(`${method} ${path} got ${status}, not ${expected}: ${whole.subarray(0, 400)}`));
        },
      };
      this.#pool.dispatch({ method, path, headers, body }, handler);
    });
  }

  async json(request: HttpRequest, expected = 200): Promise<any> {
    return JSON.parse((await this.send(request, expected)).body.toString());
  }

  stop(): Promise<void> {
    return this.#pool.destroy();
  }
}

export const bearer = (token: string): Record<string, string> => ({ authorization: `Bearer ${token}` });

export function postJson(path: string, token: string, body: object): HttpRequest {
  const headers = { ...bearer(token), 'content-type': 'application/json' };
  return { method: 'POST', path, headers, body: JSON.stringify(body) };
}
