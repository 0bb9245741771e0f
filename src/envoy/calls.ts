// Serves the calls that every request makes at the level of grpc-js's interceptors. Above that level grpc-js wraps each
// call in a Node stream, and holds a status back until the message before it has been written.
import {
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  status,
} from '@grpc/grpc-js';

export interface Receiver<Message> {
  /** It must not throw. */
  receive(message: Message): void;
  /** Envoy has no more to send, or the call is over. It may be said more than once. */
  close(): void;
}

const OK = { code: status.OK, details: '' };
const NO_REQUEST = { code: status.INVALID_ARGUMENT, details: 'The call had no request.' };
const ignore = (): void => {};

/** What is written to a call that is over goes nowhere. */
export class Call<Reply> {
  isOver = false;
  readonly #call: ServerInterceptingCallInterface;

  constructor(call: ServerInterceptingCallInterface) {
    this.#call = call;
  }

  write(reply: Reply): void {
    this.#call.sendMessage(reply, ignore);
  }

  end(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#call.sendStatus(OK);
  }
}

export type Method = (call: ServerInterceptingCallInterface) => void;

/** `handle` must not throw, and writes one reply before it ends the call. */
export function unary<Message, Reply>(handle: (message: Message, call: Call<Reply>) => void): Method {
  return (inner) => {
    const call = new Call<Reply>(inner);
    inner.start({
      onReceiveMetadata: () => inner.startRead(),
      onReceiveMessage: (message: Message) => handle(message, call),
      onReceiveHalfClose: () => inner.sendStatus(NO_REQUEST),
      onCancel() {
        call.isOver = true;
      },
    });
  };
}

export function streaming<Message, Reply>(open: (call: Call<Reply>) => Receiver<Message>): Method {
  return (inner) => {
    const call = new Call<Reply>(inner);
    // A call that is over before it starts says nothing at all, and must leave nothing to close.
    let receiver: Receiver<Message>;
    inner.start({
      onReceiveMetadata() {
        receiver = open(call);
        inner.startRead();
      },
      onReceiveMessage(message: Message) {
        receiver.receive(message);
        inner.startRead();
      },
      onReceiveHalfClose() {
        receiver.close();
        call.end();
      },
      onCancel() {
        call.isOver = true;
        receiver.close();
      },
    });
  };
}

/** The last interceptor. A call to one of these paths never reaches its service's implementation. */
export function serving(methods: ReadonlyMap<string, Method>): ServerInterceptor {
  return ({ path }, call) => {
    const method = methods.get(path);
    return new ServerInterceptingCall(call, method && { start: () => method(call) });
  };
}
