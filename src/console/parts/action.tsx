// Every change goes through one dialog, which says what will happen and asks why.
import { type ComponentChildren, createContext, type JSX } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { OperatorClient } from '../../protocol/operator-client.ts';
import { type Role, reaches } from '../../protocol/oversight.ts';
import { refresh, useSession } from '../session.ts';
import { Field, onSubmit, type Values } from './form.tsx';
import { Problem, Text } from './panel.tsx';

const NOTICE_MS = 4000;

export interface Action {
  readonly verb: string;
  readonly title: string;
  /** The API decides; this only hides what it would refuse. */
  readonly role: Role;
  readonly tone?: 'danger' | 'primary';
  /** What is acted on. */
  readonly target?: ComponentChildren;
  readonly effect: string;
  /** Fields besides the reason. */
  readonly fields?: ComponentChildren;
  readonly done: string;
  run(api: OperatorClient, values: Values): Promise<unknown>;
}

const Begin = createContext<(action: Action) => void>(() => {});

export function ActionButton({ action }: { action: Action }): JSX.Element | null {
  const begin = useContext(Begin);
  if (!reaches(useSession().role, action.role)) return null;
  return (
    <button type="button" class={action.tone} aria-haspopup="dialog" onClick={() => begin(action)}>
      {action.verb}
    </button>
  );
}

function ActionDialog({ action, onClose }: { action: Action; onClose(isDone: boolean): void }): JSX.Element {
  const { api } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ isBusy, problem }, setState] = useState<{ isBusy?: boolean; problem?: string }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // In a short window it would appear below the dialog's edge.
  useLayoutEffect(() => void dialog.current?.querySelector('.problem')?.scrollIntoView({ block: 'center' }), [problem]);

  async function submit(values: Values): Promise<void> {
    setState({ isBusy: true });
    try {
      await action.run(api, values);
      dialog.current?.close('done');
    } catch (error) {
      setState({ problem: (error as Error).message });
    }
    refresh();
  }

  return (
    <dialog ref={dialog} aria-label={action.title} onClose={() => onClose(dialog.current?.returnValue === 'done')}>
      <form onSubmit={onSubmit((values) => isBusy || submit(values))}>
        <h2>{action.title}</h2>
        {action.target && <div class="target">{action.target}</div>}
        <p class="muted">{action.effect}</p>
        <Field
          label="Reason"
          name="reason"
          placeholder="Kept in the audit, with your name"
          maxLength={500}
          required
          autofocus
        />
        {action.fields}
        <Problem message={problem} />
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={`solid ${action.tone ?? 'primary'}`} aria-disabled={isBusy}>
            {action.verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** The dialog lives above the pages, so it keeps its target while the row that opened it moves or goes. */
export function Actions({ children }: { children: ComponentChildren }): JSX.Element {
  const [action, setAction] = useState<Action>();
  const [notice, setNotice] = useState<string>();

  function close(isDone: boolean): void {
    setAction(undefined);
    if (!isDone) return;
    setNotice(action?.done);
    setTimeout(() => setNotice(undefined), NOTICE_MS);
  }

  return (
    <Begin.Provider value={setAction}>
      {children}
      {action && <ActionDialog action={action} onClose={close} />}
      <output class="notice">{notice && <Text of={notice} />}</output>
    </Begin.Provider>
  );
}
