import { once } from 'node:events';
import { WebSocket } from 'ws';

/** A connection to the inspector of a Node process. It takes one command at a time. */
export class Inspector {
  readonly #socket: WebSocket;

  private constructor(socket: WebSocket) {
    this.#socket = socket;
  }

  static async connect(port: number): Promise<Inspector> {
    const [target] = (await (await fetch(`http://127.0.0.1:${port}/json`)).json()) as any;
    const socket = new WebSocket(target.webSocketDebuggerUrl);
    await once(socket, 'open');
    return new Inspector(socket);
  }

  async send(method: string, params?: object): Promise<any> {
    this.#socket.send(JSON.stringify({ id: 1, method, params }));
    const [message] = await once(this.#socket, 'message');
    const { result, error } = JSON.parse(message.toString());
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  stop(): void {
    this.#socket.terminate();
  }
}
