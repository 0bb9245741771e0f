// The site counts a request as open until its last byte, so the client has to as well. Callers often leave a body
// unread, or read it only once every other response has come; reading ahead lets those requests end all the same.
import type { Settings } from './options.ts';
import type { Slot } from './queue.ts';

/** A constructed Response cannot be given a URL or every status, and a clone forgets what was added to it. */
export function dress(response: Response, like: Response, redirected: boolean): Response {
  const { url, status, statusText, ok, type } = like;
  const clone = (): Response => dress(Response.prototype.clone.call(response), like, redirected);
  for (const [name, value] of Object.entries({ url, status, statusText, ok, type, redirected, clone })) {
    Object.defineProperty(response, name, { value, configurable: true });
  }
  return response;
}

/**
 * The same response, with a body that leaves the slot when it ends, fails or is cancelled. `explain` gives the error
 * to show for a body that broke off.
 */
export function holdUntilRead(
  response: Response,
  slot: Slot,
  explain: (error: unknown) => Promise<unknown>,
  { readAheadBytes, abandonAfterMs }: Settings,
): Response {
  if (response.body === null) {
    slot.leave();
    return response;
  }
  const reader = response.body.getReader();
  const isEndless = response.headers.get('content-type')?.startsWith('text/event-stream') === true;
  const openedAt = performance.now();
  let filledAt = openedAt;
  let cancelled = false;

  async function cancel(reason: unknown): Promise<void> {
    cancelled = true;
    await reader.cancel(reason).catch(() => {});
    slot.leave();
  }

  function abandonIfUnread(controller: ReadableByteStreamController): void {
    const isFull = (controller.desiredSize ?? 0) <= 0;
    const unreadSince = isEndless && !body.locked ? openedAt : isFull ? filledAt : Number.POSITIVE_INFINITY;
    if (performance.now() - unreadSince < abandonAfterMs) return;
    const error = new Error(`The response from ${response.url} lay unread while other requests waited for its slot`);
    controller.error(error);
    void cancel(error);
  }

  const body = new ReadableStream(
    {
      type: 'bytes',
      start(controller) {
        slot.onWanted = () => abandonIfUnread(controller);
        // An abort or a cut frees the slot even while nothing is being read.
        reader.closed.catch(async (error) => {
          slot.leave();
          controller.error(await explain(error));
        });
      },
      async pull(controller) {
        for (;;) {
          const chunk = await reader.read().catch(() => undefined);
          if (chunk === undefined || cancelled) return;
          if (chunk.done) break;
          filledAt = performance.now();
          // A byte stream takes over the chunk's buffer, which other chunks may share.
          if (chunk.value.byteLength > 0) return controller.enqueue(new Uint8Array(chunk.value));
        }
        slot.leave();
        controller.close();
        controller.byobRequest?.respond(0);
      },
      cancel,
    },
    { highWaterMark: readAheadBytes },
  );
  return dress(new Response(body, { headers: response.headers }), response, false);
}
