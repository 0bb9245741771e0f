import type { ServerWritableStream, sendUnaryData, UntypedServiceImplementation } from '@grpc/grpc-js';
import { type HealthCheckResponse, SERVING_STATUS } from './messages.ts';

/** grpc.health.v1, with one answer for every service. */
export class Health {
  readonly #watchers = new Set<ServerWritableStream<unknown, HealthCheckResponse>>();
  #response: HealthCheckResponse = { status: SERVING_STATUS.serving };

  readonly implementation: UntypedServiceImplementation = {
    Check: (_call: unknown, reply: sendUnaryData<HealthCheckResponse>) => reply(null, this.#response),
    Watch: (call: ServerWritableStream<unknown, HealthCheckResponse>) => {
      this.#watchers.add(call);
      call.on('cancelled', () => this.#watchers.delete(call));
      call.write(this.#response);
    },
  };

  /** Asks Envoy to send no new calls. Watches end, or they would hold up the shutdown. */
  withdraw(): void {
    this.#response = { status: SERVING_STATUS.notServing };
    for (const call of this.#watchers) call.end(this.#response);
    this.#watchers.clear();
  }
}
