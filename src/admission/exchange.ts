// One request whose body decides, in plain types. The stream drives it, and calls that return a promise never overlap.
import { type Refusal, refuse } from '../protocol/reasons.ts';
import type { HeaderList } from './decision.ts';

/** A response's status, and one entry for each field line. Values are Latin-1, so that any bytes survive. */
export interface Head {
  readonly status: number;
  readonly headers: HeaderList;
}

/** A response that admitd gives in the origin's place. */
export interface Replay extends Head {
  readonly body: Buffer;
}

export interface Forward {
  /** Set on the request on its way to the origin. */
  readonly setHeaders: HeaderList;
}

/** What the edge says of where a response came from, if it is set up to say. */
export interface Provenance {
  /** Envoy's response code details. */
  readonly details?: string;
  /** How many times it tried to send the request. */
  readonly attempts?: number;
}

export interface Watch {
  readonly addHeaders: HeaderList;
  readonly wantsBody: boolean;
}

export const PARTIAL_BODY = refuse(
  'body_too_large',
  'The edge could not hold the whole body: it is too large, or it has trailers and no Content-Length.',
);

export interface Exchange {
  /** The exchange records its own event. A body that is not whole has outgrown the edge's buffer. */
  requestBody(body: Buffer, isWhole: boolean): Promise<Refusal | Replay | Forward>;
  /** An exchange that has this is shown the response. The client gets each part once the exchange is done with it. */
  responseHead?(head: Head, provenance: Provenance, isLast: boolean): Promise<Watch>;
  responseBody?(chunk: Buffer, isLast: boolean): Promise<unknown> | undefined;
  /** Until when the request may go on, given when it was first told to end. Both are on the monotonic clock. */
  graceEndsAt?(cutAt: number): number;
  /** Nothing more will come, and nothing more will be sent. It may be said at any time, and more than once. */
  closed?(refusal?: Refusal): void;
}
