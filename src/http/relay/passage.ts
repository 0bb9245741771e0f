import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { finished, PassThrough } from 'node:stream';
import type { Dispatcher } from 'undici';
import { HOP_BY_HOP, mayKeepBody } from '../../idempotency/answer.ts';
import { HEADERS } from '../../protocol/names.ts';

/** What a passage asks of the relay. */
export interface PassageHost {
  /** The largest answer that would be kept for this request; nothing where no key is claimed. */
  keptBytes(): number | undefined;
  /** Says whether so much more of the body may go on to wait in Envoy's buffer. */
  mayUpload(bytes: number): boolean;
  /** No response has begun, and the caller is still there. */
  failed(error: Error, wasSent: boolean): void;
  ended(): void;
}

const NO_BYTES = Buffer.alloc(0);
const LINGER_MS = 1000;

function passedOn({
  'content-length': length,
  [HEADERS.contentType]: type,
  ...others
}: IncomingHttpHeaders): IncomingHttpHeaders {
  const passed: IncomingHttpHeaders = {};
  if (type !== undefined) others['content-type'] = String(type) || undefined;
  for (const name in others) if (!HOP_BY_HOP.has(name) && others[name] !== undefined) passed[name] = others[name];
  // Last, because Node re-encodes a Content-Disposition that follows it.
  if (length !== undefined) passed['content-length'] = length;
  return passed;
}

/** From Node 26 on, a read gives only the first of the chunks that are waiting. */
function readBuffered(incoming: IncomingMessage): Buffer | null {
  const chunks: Buffer[] = [];
  for (let chunk = incoming.read(); chunk !== null; chunk = incoming.read()) chunks.push(chunk);
  return chunks.length > 1 ? Buffer.concat(chunks) : (chunks[0] ?? null);
}

/** One keyed write on its way through the relay: a proxy in all but that it does not hang up when its caller does. */
export class Passage implements Dispatcher.DispatchHandler {
  readonly #incoming: IncomingMessage;
  readonly #outgoing: ServerResponse;
  readonly #host: PassageHost;
  readonly #deadlineMs: number;
  #upload?: PassThrough;
  #controller?: Dispatcher.DispatchController;
  #head?: IncomingHttpHeaders;
  #answerBytes = 0;
  /** Set once the caller has gone. */
  #orphan?: { readonly keptBytes: number; readonly deadline: NodeJS.Timeout };
  #stopped?: Error;
  #lingers = false;
  #ended = false;

  constructor(incoming: IncomingMessage, outgoing: ServerResponse, host: PassageHost, deadlineMs: number) {
    this.#incoming = incoming;
    this.#outgoing = outgoing;
    this.#host = host;
    this.#deadlineMs = deadlineMs;
    outgoing.on('close', () => this.#callerLeft());
  }

  /** The body to send on. A small one has usually arrived with its headers, and needs no stream. */
  body(): Buffer | PassThrough | null {
    const incoming = this.#incoming;
    if (incoming.complete) return readBuffered(incoming);
    // Given the request itself, undici would drop a write that Envoy already has whole if its caller left just then.
    const upload = new PassThrough();
    this.#upload = upload;
    incoming.on('data', (chunk: Buffer) => {
      if (!this.#ended && !this.#host.mayUpload(chunk.length)) this.#stop('too many uploads are waiting');
    });
    return incoming.pipe(upload);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#stopped) controller.abort(this.#stopped);
  }

  onResponseStart(_: Dispatcher.DispatchController, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) return;
    this.#head = headers;
    if (this.#orphan) {
      this.#stopUnlessKept(this.#orphan.keptBytes);
      return;
    }
    // Envoy hangs up on a client that is still sending when its response ends, and most clients then lose the response.
    // So the refusal of an upload goes out at once, but with no length, and ends only when the upload does.
    this.#lingers = HEADERS.reason in headers && !this.#incoming.complete;
    if (this.#lingers) headers['content-length'] = undefined;
    // The empty write sends the head now, in one packet with any of the body that is already here.
    this.#outgoing.writeHead(status, passedOn(headers)).write(NO_BYTES);
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#answerBytes += chunk.length;
    if (this.#orphan) {
      this.#stopUnlessKept(this.#orphan.keptBytes);
    } else if (!this.#outgoing.write(chunk)) {
      controller.pause();
      this.#outgoing.once('drain', () => controller.resume());
    }
  }

  onResponseEnd(): void {
    this.#end();
    if (!this.#lingers) {
      this.#outgoing.end();
      return;
    }
    finished(this.#incoming, { signal: AbortSignal.timeout(LINGER_MS) }, () => this.#outgoing.end());
  }

  onResponseError(_: Dispatcher.DispatchController, error: Error): void {
    this.#end();
    if (this.#outgoing.headersSent || this.#outgoing.destroyed) this.#outgoing.destroy();
    else this.#host.failed(error, this.#controller !== undefined && !this.#stopped);
  }

  #callerLeft(): void {
    if (this.#ended) return;
    // A key is claimed only once Envoy has the whole body, so dropping a part of one leaves nothing behind.
    const isWhole = this.#incoming.complete && this.#incoming.readableLength === 0;
    const keptBytes = isWhole ? this.#host.keptBytes() : undefined;
    if (keptBytes === undefined) {
      this.#stop('the caller has gone');
      return;
    }
    if (this.#upload && !this.#upload.writableEnded) this.#upload.end();
    this.#orphan = { keptBytes, deadline: setTimeout(() => this.#stop('the deadline has passed'), this.#deadlineMs) };
    this.#stopUnlessKept(keptBytes);
    this.#controller?.resume();
  }

  #stopUnlessKept(keptBytes: number): void {
    const head = this.#head;
    if (!head) return;
    if (this.#answerBytes > keptBytes || !mayKeepBody(head['content-type'], head['content-length'], keptBytes)) {
      this.#stop('nobody can have this answer');
    }
  }

  #stop(why: string): void {
    this.#stopped ??= new Error(why);
    this.#controller?.abort(this.#stopped);
  }

  #end(): void {
    if (this.#ended) return;
    this.#ended = true;
    clearTimeout(this.#orphan?.deadline);
    // An early answer, such as a refusal, leaves a body to be read and dropped.
    if (this.#upload) this.#incoming.unpipe().resume();
    this.#host.ended();
  }
}
