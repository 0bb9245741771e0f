import type { ComponentChildren, JSX } from 'preact';
import { fromNow, visible } from '../../protocol/display.ts';

/** Anything that an agent or another operator wrote. It cannot reorder or hide what stands around it. */
export function Text({ of: text = '' }: { of?: string }): JSX.Element {
  const shown = visible(text);
  return <bdi title={shown.length > 32 ? shown : undefined}>{shown}</bdi>;
}

export function When({ time }: { time: string }): JSX.Element {
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {fromNow(time)}
    </time>
  );
}

export const Loading = (): JSX.Element => <p class="empty loading">Loading…</p>;

export function Problem({ message }: { message?: string }): JSX.Element | null {
  return message ? (
    <p class="problem" role="alert">
      <Text of={message} />
    </p>
  ) : null;
}

interface PanelProps {
  readonly title: string;
  /** Stands at the far end of the title's line. */
  readonly tools?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Panel({ title, tools, children }: PanelProps): JSX.Element {
  return (
    <section class="panel" aria-label={title}>
      <div class="heading">
        <h2>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}

interface TabsProps {
  readonly label: string;
  readonly links: readonly { readonly title: string; readonly href: string; readonly isCurrent: boolean }[];
}

export function Tabs({ label, links }: TabsProps): JSX.Element {
  return (
    <nav class="tabs" aria-label={label}>
      {links.map(({ title, href, isCurrent }) => (
        <a key={title} href={href} aria-current={isCurrent}>
          {title}
        </a>
      ))}
    </nav>
  );
}
