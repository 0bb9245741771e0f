import { createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import type { Session } from '../protocol/operator.ts';
import { CallError, type OperatorClient, type Query } from '../protocol/operator-client.ts';

export interface SignedIn extends Session {
  readonly api: OperatorClient;
  /** `why` is shown on the sign-in page. */
  signOut(why?: string): void;
}

export const SessionContext = createContext<SignedIn | undefined>(undefined);

export const useSession = (): SignedIn => useContext(SessionContext) as SignedIn;

const REFRESH = 'admitd-refresh';

/** Has everything on the page read anew, as after a change. */
export function refresh(): void {
  document.dispatchEvent(new Event(REFRESH));
}

export interface Polled<T> {
  /** The last good answer. It stays through an error. */
  readonly data?: T;
  readonly error?: string;
}

/** Keeps reading a document for as long as the page is in view. */
export function usePolled<T>(path: string, query: Query = {}, everyMs = 2000): Polled<T> {
  const { api, signOut } = useSession();
  const [polled, setPolled] = useState<Polled<T>>({});

  useEffect(() => {
    let timer: number | undefined;
    let newest = 0;
    const read = async (): Promise<void> => {
      clearTimeout(timer);
      if (document.hidden) return;
      const own = ++newest;
      try {
        const data = await api.get<T>(path, query);
        if (own === newest) setPolled({ data });
      } catch (error) {
        const { message } = error as Error;
        if (error instanceof CallError && error.status === 401) return signOut(message);
        if (own === newest) setPolled(({ data }) => ({ data, error: message }));
      }
      if (own === newest) timer = setTimeout(read, everyMs);
    };
    const listening = new AbortController();
    for (const type of [REFRESH, 'visibilitychange']) document.addEventListener(type, read, listening);
    read();
    return () => {
      newest++;
      clearTimeout(timer);
      listening.abort();
    };
  }, [api, path, JSON.stringify(query), everyMs]);

  return polled;
}
