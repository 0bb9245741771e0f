import { useEffect, useState } from 'preact/hooks';
import type { Query } from '../protocol/operator-client.ts';

export interface Route {
  readonly page: string;
  readonly id?: string;
  readonly query: Readonly<Record<string, string | undefined>>;
}

/** A link within the console. Everything is in the fragment, so the page works under any path of a proxy. */
export function linkTo(path: string, query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `#/${path}?${new URLSearchParams(given)}` : `#/${path}`;
}

function currentRoute(): Route {
  const [, page = '', id, query] = /^#\/(\w*)(?:\/(\w+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = (): void => setRoute(currentRoute());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  return route;
}
