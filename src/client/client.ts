import type { Contract } from '../protocol/contract.ts';
import { dress } from './body.ts';
import { initOf, isRedirect, readCall, redirected } from './call.ts';
import { ContractOverError } from './errors.ts';
import { type ChildOptions, type ClientOptions, type Handoff, settingsOf } from './options.ts';
import { discard } from './retries.ts';
import { Sender } from './sender.ts';
import { Session } from './session.ts';

const MAX_REDIRECTS = 20;

interface Abortable {
  readonly signal?: AbortSignal;
}

/** Each member works apart from the object, so `fetch` can be handed to an SDK. */
export interface Client {
  /** As the global fetch. Requests to the site go under the contract; any other goes as it is. */
  readonly fetch: typeof fetch;
  /** Agrees the contract and waits for its approval, as the first `fetch` would. */
  ready(options?: Abortable): Promise<Contract>;
  /** The contract's state and what is left of it, free of charge. */
  status(options?: Abortable): Promise<Contract>;
  /** Makes a narrower contract for a sub-agent. */
  child(options: ChildOptions & Abortable): Promise<ChildClient>;
  /** Ends the contract and its children. */
  end(options?: Abortable): Promise<void>;
}

/** It shares its parent's queue. A sub-agent in another process takes `handoff` instead. */
export interface ChildClient extends Client {
  readonly handoff: Handoff;
}

/** Sends nothing until it is first used. */
export function createClient(options: ClientOptions): Client {
  return clientOf(new Session(settingsOf(options)));
}

function clientOf(session: Session): Client {
  const { settings } = session;
  const { site, fetch: plainFetch } = settings;
  const origins = new Set([site, ...settings.origins].map(({ origin }) => origin));
  const sender = new Sender(session);

  /** Follows redirects itself: each hop needs its own proof, and fetch would carry Admission-Token anywhere. */
  async function admittedFetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    const target = input instanceof Request ? input : new URL(input, site);
    if (!origins.has(new URL(target instanceof Request ? target.url : target).origin)) return plainFetch(target, init);

    let call = await readCall(target, init);
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      // What a stranger redirects to gets no token, even if it is the site again.
      if (!origins.has(call.url.origin)) {
        const response = await plainFetch(call.url, { ...initOf(call, call.headers), redirect: 'follow' });
        return dress(response, response, true);
      }
      const response = await sender.send(call);
      const { redirect } = call.request;
      if (redirect === 'manual' || !isRedirect(response)) return hops > 0 ? dress(response, response, true) : response;
      await discard(response);
      if (redirect === 'error') throw new TypeError(`${call.url} redirects, and redirect is set to "error"`);
      call = redirected(call, response);
    }
    throw new TypeError(`More than ${MAX_REDIRECTS} redirects, the last to ${call.url}`);
  }

  return {
    fetch: admittedFetch,
    ready: ({ signal } = {}) => session.open(signal),
    status: ({ signal } = {}) => session.status(signal),

    async child({ signal, ...terms }) {
      await session.open(signal);
      const { id, assertion } = await session.call<Contract & Handoff>('POST', '/children', signal, terms);
      const handoff = { site: site.href, contract: id, assertion };
      const own = { ...settings, ...handoff, site, credential: undefined, renew: false };
      return { ...clientOf(new Session(own, session)), handoff };
    },

    async end({ signal } = {}) {
      session.note(new ContractOverError('contract_inactive', { detail: 'It was ended.', state: 'ended' }));
      if (session.id === undefined) return;
      await session.update('DELETE', '', signal).catch((error) => {
        if (!(error instanceof ContractOverError || error.reason === 'state_conflict')) throw error;
      });
    },
  };
}
