import type { JSX } from 'preact';

/** A form's fields by name, trimmed. An empty one is left out. */
export type Values = Readonly<Record<string, string | undefined>>;

export const onSubmit =
  (handle: (values: Values) => unknown) =>
  (event: JSX.TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const entries = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
    handle(Object.fromEntries(entries.filter(([, value]) => value !== '')));
  };

export function Field({ label, ...input }: { label: string } & JSX.InputHTMLAttributes): JSX.Element {
  return (
    <label class="field">
      <span>{label}</span>
      <input autocomplete="off" spellcheck={false} {...input} />
    </label>
  );
}

interface ChoiceProps {
  readonly label: string;
  readonly name: string;
  /** Values and their labels. */
  readonly options: readonly (readonly [string, string])[];
  readonly initial?: string;
}

export function Choice({ label, name, options, initial }: ChoiceProps): JSX.Element {
  return (
    <label class="field">
      <span>{label}</span>
      <select name={name}>
        {options.map(([value, text]) => (
          <option key={value} value={value} selected={value === initial}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}
