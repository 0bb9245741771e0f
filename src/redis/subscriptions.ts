import type { Client } from './connection.ts';

const RENEW_MS = 1000;

export type Listener = (message: string) => void;

/** The channels that this replica listens to, kept up across reconnections. */
export class Subscriptions {
  readonly #client: Client;
  readonly #listeners = new Map<string, Set<Listener>>();
  // A connection that only listens would never notice that it has gone silent. Subscribing again asks for a reply.
  readonly #ticker = setInterval(() => this.#listen(...this.#listeners.keys()), RENEW_MS).unref();

  constructor(client: Client) {
    this.#client = client;
    client.on('ready', () => this.#listen(...this.#listeners.keys()));
    client.on('message', (channel: string, message: string) => {
      for (const listener of this.#listeners.get(channel) ?? []) listener(message);
    });
  }

  add(channel: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(channel) ?? new Set();
    if (listeners.size === 0) this.#listen(channel);
    this.#listeners.set(channel, listeners.add(listener));
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(channel);
      this.#client.unsubscribe(channel).catch(() => {});
    };
  }

  close(): void {
    clearInterval(this.#ticker);
  }

  #listen(...channels: string[]): void {
    // If this fails the connection is down, and its next `ready` subscribes again.
    if (channels.length > 0) this.#client.subscribe(...channels).catch(() => {});
  }
}
