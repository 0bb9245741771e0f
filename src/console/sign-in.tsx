import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { CallError, OperatorClient } from '../protocol/operator-client.ts';
import { Field, onSubmit } from './parts/form.tsx';
import { Problem } from './parts/panel.tsx';
import { SessionContext, type SignedIn } from './session.ts';

/** The credential lasts as long as the tab. It is never a cookie, so no other site can make a call with it. */
const STORED = 'admitd-credential';

/** A fragment reaches no server, and this one is taken out of the address bar at once. */
function takeFromLink(): string | null {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) history.replaceState(null, '', '#/');
  return token;
}

/** Shows its children to an operator, and the sign-in form to anybody else. */
export function SignIn({ children }: { children: ComponentChildren }): JSX.Element | null {
  const [state, setState] = useState<{ session?: SignedIn; problem?: string }>();

  function signOut(problem?: string): void {
    sessionStorage.removeItem(STORED);
    setState({ problem });
  }

  async function signIn(credential: string): Promise<void> {
    const api = new OperatorClient(new URL('.', location.href), credential);
    try {
      const session = await api.session();
      sessionStorage.setItem(STORED, credential);
      setState({ session: { ...session, api, signOut } });
    } catch (error) {
      const { message } = error as Error;
      if (error instanceof CallError && error.isPassing) setState({ problem: message });
      else signOut(message);
    }
  }

  useEffect(() => {
    const credential = takeFromLink() ?? sessionStorage.getItem(STORED);
    if (credential) signIn(credential);
    else setState({});
    addEventListener('hashchange', () => {
      const linked = takeFromLink();
      if (linked) signIn(linked);
    });
  }, []);

  if (!state) return null;
  if (state.session) return <SessionContext.Provider value={state.session}>{children}</SessionContext.Provider>;
  return (
    <main class="sign-in">
      <form class="panel" onSubmit={onSubmit(({ credential = '' }) => signIn(credential))}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> admitd
        </h1>
        <Field label="Operator token or JWT" name="credential" type="password" required autofocus />
        <Problem message={state.problem} />
        <button type="submit" class="solid primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
