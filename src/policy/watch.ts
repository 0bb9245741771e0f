// Keeps the policy in force in step with its file.
import { unwatchFile, watchFile } from 'node:fs';
import { type LoadOptions, parsePolicy, parsePolicyAside, readPolicyText } from './load.ts';
import type { Policy, PolicySource } from './model.ts';
import { patternOf } from './scope.ts';

// Polling follows the name wherever it leads. Events follow one inode, and miss a ConfigMap's swap of a link above it.
const POLL_MS = 100;
/** How long the text must stand still before it counts as written. */
const SETTLE_MS = 250;
/** Longer for text that is the start of the last policy: the first part of a YAML file is often valid by itself. */
const SETTLE_SHORTENED_MS = 2000;

export interface WatchOptions extends LoadOptions {
  /** Called after each attempt. With an error, the last good policy stays in force. */
  onReload?(error?: Error): void;
}

function bypassed({ routes }: Policy): Set<string> {
  const matches = routes.filter(({ rules }) => rules.access === 'bypass').map(({ match }) => match);
  return new Set(
    matches.map((match) => {
      const where = `${match.path === undefined ? 'prefix' : 'path'} ${match.host ?? ''}${patternOf(match)}`;
      return match.methods ? `${[...match.methods].sort()} ${where}` : where;
    }),
  );
}

function checkSameBypass(file: string, before: Policy, after: Policy): void {
  const [was, is] = [bypassed(before), bypassed(after)];
  const changed = [...was, ...is].filter((route) => was.has(route) !== is.has(route));
  if (changed.length === 0) return;
  throw new Error(
    `${file}: a reload cannot change bypass routes (${changed.slice(0, 5).join('; ')}), as they are part of Envoy's ` +
      'configuration: run `admitd envoy-config` again, then restart Envoy and admitd',
  );
}

/** Throws if the file is not a good policy now. */
export function watchPolicy(file: string, options: WatchOptions = {}): PolicySource & { close(): Promise<void> } {
  let goodText = readPolicyText(file);
  let current = parsePolicy(goodText, file, options);
  /** What the last attempt was made on, and what waits to settle. */
  let tried: string | Error = goodText;
  let waiting: string | Error | undefined;
  let timer: NodeJS.Timeout | undefined;
  /** Reloads apply in the order in which they were read. */
  let applying = Promise.resolve();
  const listeners: ((policy: Policy) => void)[] = [];

  function read(): string | Error {
    try {
      return readPolicyText(file);
    } catch (error) {
      return error as Error;
    }
  }

  async function apply(text: string | Error): Promise<void> {
    try {
      if (text instanceof Error) throw text;
      if (goodText.startsWith(text) && /[^\r\n]$/.test(text) && /^[^\r\n]+[\r\n]/.test(goodText.slice(text.length))) {
        throw new Error(`${file}: the file stops in the middle of a line of the last policy, so it seems half-written`);
      }
      const next = await parsePolicyAside(text, file, options);
      checkSameBypass(file, current, next);
      [current, goodText] = [next, text];
      for (const listener of listeners) listener(current);
    } catch (error) {
      options.onReload?.(error as Error);
      return;
    }
    options.onReload?.();
  }

  function look(hasSettled: boolean): void {
    clearTimeout(timer);
    const text = read();
    if (String(text) === String(tried)) return;
    if (hasSettled && String(text) === String(waiting)) {
      tried = text;
      applying = applying.then(() => apply(text));
      return;
    }
    waiting = text;
    const isShortened = typeof text === 'string' && text !== goodText && goodText.startsWith(text);
    timer = setTimeout(look, isShortened ? SETTLE_SHORTENED_MS : SETTLE_MS, true).unref();
  }

  const onStat = (): void => look(false);
  watchFile(file, { interval: POLL_MS, persistent: false }, onStat);
  // The watcher takes its first look later, so a change just now would pass it by.
  timer = setTimeout(onStat, SETTLE_MS).unref();

  return {
    get current() {
      return current;
    },
    onChange: (listener) => void listeners.push(listener),
    async close() {
      clearTimeout(timer);
      unwatchFile(file, onStat);
      await applying;
    },
  };
}
