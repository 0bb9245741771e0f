import { render } from 'preact';
import { Shell } from './shell.tsx';
import { SignIn } from './sign-in.tsx';

render(
  <SignIn>
    <Shell />
  </SignIn>,
  document.body,
);
