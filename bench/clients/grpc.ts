import { type ClientHttp2Session, connect } from 'node:http2';
import { cycle } from '../measure/load.ts';

/** Envoy opens one connection for each of its workers. */
export const CONNECTIONS = 2;
const PREFIX_BYTES = 5;

/** Puts gRPC's length prefix before an encoded message. */
export function frame(message: Buffer): Buffer {
  const framed = Buffer.concat([Buffer.alloc(PREFIX_BYTES), message]);
  framed.writeUInt32BE(message.length, 1);
  return framed;
}

/** Sends ready-made messages. A grpc-js client would need more CPU than the server that it measures. */
export class GrpcClient {
  readonly url: string;
  readonly #sessions: ClientHttp2Session[];
  readonly #next: () => ClientHttp2Session;

  constructor(url: string) {
    this.url = url;
    // A session's error also reaches each of its streams, which report it.
    this.#sessions = Array.from({ length: CONNECTIONS }, () => connect(url).on('error', () => {}));
    this.#next = cycle(this.#sessions);
  }

  /** One message each way. A `stream` is kept open until the reply has come, as Envoy keeps it. */
  exchange(path: string, framed: Buffer, kind: 'unary' | 'stream'): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const stream = this.#next().request({
        ':method': 'POST',
        ':path': path,
        'content-type': 'application/grpc',
        te: 'trailers',
      });
      let reply: Buffer | undefined;
      let status: unknown;
      stream.on('data', (chunk: Buffer) => {
        reply = reply ? Buffer.concat([reply, chunk]) : chunk;
        if (!stream.writableEnded) stream.end();
      });
      stream.on('trailers', (trailers) => {
        status = trailers['grpc-status'];
      });
      stream.on('error', reject);
      stream.on('end', () => {
        if (reply && status === '0') resolve(reply.subarray(PREFIX_BYTES));
        else reject(new Error(`${path} ended with ${reply ? `gRPC status ${status}` : 'no reply'}`));
      });
      if (kind === 'unary') stream.end(framed);
      else stream.write(framed);
    });
  }

  stop(): void {
    for (const session of this.#sessions) session.destroy();
  }
}
