import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { ContractPage as Contracts } from '../protocol/operator.ts';
import { ActivityPage } from './pages/activity.tsx';
import { ApprovalsPage } from './pages/approvals.tsx';
import { BansPage } from './pages/bans.tsx';
import { ContractPage } from './pages/contract.tsx';
import { KeysPage } from './pages/keys.tsx';
import { OverviewPage } from './pages/overview.tsx';
import { SearchPage } from './pages/search.tsx';
import { Actions } from './parts/action.tsx';
import { onSubmit } from './parts/form.tsx';
import { linkTo, type Route, useRoute } from './route.ts';
import { usePolled, useSession } from './session.ts';

const PAGES: readonly { path: string; title: string; Page: (route: Route) => JSX.Element }[] = [
  { path: '', title: 'Overview', Page: OverviewPage },
  { path: 'contracts', title: 'Contracts', Page: SearchPage },
  { path: 'approvals', title: 'Approvals', Page: ApprovalsPage },
  { path: 'bans', title: 'Bans', Page: BansPage },
  { path: 'keys', title: 'Unknown outcomes', Page: KeysPage },
  { path: 'activity', title: 'Activity', Page: ActivityPage },
];

const THEME = 'admitd-theme';

function ThemeSwitch(): JSX.Element {
  const [chosen, setChosen] = useState(localStorage.getItem(THEME));
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen ?? '';
    if (chosen) localStorage.setItem(THEME, chosen);
  }, [chosen]);
  const isDark = (): boolean => (chosen ? chosen === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches);
  const label = 'Switch between light and dark';
  return (
    <button
      type="button"
      class="quiet"
      aria-label={label}
      title={label}
      onClick={() => setChosen(isDark() ? 'light' : 'dark')}
    >
      <span class="half-moon" />
    </button>
  );
}

function SearchBox(): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== '/' || (event.target as Element).closest('input, textarea, select, dialog')) return;
      event.preventDefault();
      input.current?.select();
      input.current?.focus();
    };
    addEventListener('keydown', focusOnSlash);
    return () => removeEventListener('keydown', focusOnSlash);
  }, []);
  return (
    <form class="search" onSubmit={onSubmit(({ q }) => location.assign(linkTo('contracts', { q })))}>
      <input
        ref={input}
        type="search"
        name="q"
        aria-label="Search contracts"
        placeholder="Search contracts"
        aria-keyshortcuts="/"
      />
      <kbd>/</kbd>
    </form>
  );
}

function Waiting(): JSX.Element | null {
  const { data } = usePolled<Contracts>('v1/contracts', { state: 'pending', limit: 20 }, 3000);
  if (!data?.contracts.length) return null;
  return <span class="count">{`${data.contracts.length}${data.next ? '+' : ''}`}</span>;
}

export function Shell(): JSX.Element {
  const { name, role, site, signOut } = useSession();
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const shown = PAGES.find(({ path }) => path === route.page) ?? (PAGES[0] as (typeof PAGES)[0]);
  const place = `${shown.path}/${route.id}`;

  useEffect(() => {
    document.title = `${shown.title} · admitd`;
    // The keyboard carries on from the new page, not from the link that led to it.
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);

  return (
    <Actions>
      <header>
        <a class="brand" href={linkTo('')} title={site}>
          <img src="icon.svg" alt="" /> admitd
        </a>
        <nav>
          {PAGES.map(({ path, title }) => (
            <a key={path} href={linkTo(path)} aria-current={path === shown.path ? 'page' : undefined}>
              {title} {path === 'approvals' && <Waiting />}
            </a>
          ))}
        </nav>
        <SearchBox />
        <ThemeSwitch />
        <span class="muted">{name === role ? name : `${name} · ${role}`}</span>
        <button type="button" class="quiet" onClick={() => signOut()}>
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        {route.id ? <ContractPage key={place} id={route.id} /> : <shown.Page key={place} {...route} />}
      </main>
    </Actions>
  );
}
