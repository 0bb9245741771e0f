// The site counts a request as open until its last byte, so the client has to as well. Callers often leave a body
// unread, or read it only once every other response has come; reading ahead lets those requests end all the same.
import type { Settings } from './options.ts';

export interface Slot {
  leave(): void;
  isWanted(): boolean;
  /** The error to show for a body that broke off. */
  explain(error: unknown): Promise<unknown>;
}

/** A constructed Response cannot be given a URL or every status, and a clone forgets what was added to it. */
export function dress(response: Response, like: Response, redirected: boolean): Response {
  const { url, status, statusText, ok, type } = like;
  const clone = (): Response => dress(Response.prototype.clone.call(response), like, redirected);
  for (const [name, value] of Object.entries({ url, status, statusText, ok, type, redirected, clone })) {
    Object.defineProperty(response, name, { value, configurable: true });
  }
  return response;
}

/** The same response, with a body that leaves the slot when it ends, fails or is cancelled. */
export function holdUntilRead(response: Response, slot: Slot, { readAheadBytes, abandonAfterMs }: Settings): Response {
  if (response.body === null) {
    slot.leave();
    return response;
  }
  const reader = response.body.getReader();
  const isEndless = response.headers.get('content-type')?.startsWith('text/event-stream') === true;
  let timer: ReturnType<typeof setInterval> | undefined;
  let pulls = 0;
  let ended = false;

  function end(): void {
    ended = true;
    clearInterval(timer);
    slot.leave();
  }

  function cancel(reason: unknown): Promise<void> {
    return reader
      .cancel(reason)
      .catch(() => {})
      .finally(end);
  }

  function abandonIfIgnored(controller: ReadableByteStreamController): void {
    let pullsSeen = -1;
    timer = setInterval(() => {
      const isStalled = (controller.desiredSize ?? 0) <= 0 && pulls === pullsSeen;
      const isIgnored = isEndless && !body.locked && pullsSeen >= 0;
      pullsSeen = pulls;
      if (!slot.isWanted() || !(isStalled || isIgnored)) return;
      const error = new Error(`The response from ${response.url} lay unread while other requests waited for its slot`);
      controller.error(error);
      void cancel(error);
    }, abandonAfterMs / 2);
  }

  const body = new ReadableStream(
    {
      type: 'bytes',
      start(controller) {
        abandonIfIgnored(controller);
        // An abort or a cut frees the slot even while nothing is being read.
        reader.closed.catch(async (error) => {
          end();
          controller.error(await slot.explain(error));
        });
      },
      async pull(controller) {
        pulls++;
        for (;;) {
          const chunk = await reader.read().catch(() => undefined);
          if (chunk === undefined || ended) return;
          if (chunk.done) break;
          // A byte stream takes over the chunk's buffer, which other chunks may share.
          if (chunk.value.byteLength > 0) return controller.enqueue(new Uint8Array(chunk.value));
        }
        end();
        controller.close();
        controller.byobRequest?.respond(0);
      },
      cancel(reason) {
        ended = true;
        return cancel(reason);
      },
    },
    { highWaterMark: readAheadBytes },
  );
  return dress(new Response(body, { headers: response.headers }), response, false);
}
