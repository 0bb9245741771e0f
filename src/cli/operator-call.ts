// What the commands that call the operator API share.
import { Command, Option } from 'commander';
import { visible } from '../protocol/display.ts';
import { CallError, OperatorClient } from '../protocol/operator-client.ts';
import { print, printJson } from './table.ts';

/** By the API's status. Bad input, like any other error, is 1. */
const EXIT_CODES: Readonly<Record<number, number>> = { 401: 3, 403: 3, 404: 4, 409: 5 };
const EXIT_UNAVAILABLE = 6;

export interface CallFlags {
  readonly url: string;
  readonly token?: string;
  readonly json?: boolean;
}

export interface Call<Flags> {
  readonly api: OperatorClient;
  readonly flags: Flags & CallFlags;
  readonly args: readonly string[];
  /** Prints the document with --json, and otherwise the lines that `render` makes of it. */
  output<T>(document: T, render: (document: T) => string[]): void;
}

async function signIn({ url, token }: CallFlags): Promise<OperatorClient> {
  const base = URL.parse(url.includes('://') ? url : `http://${url.trim()}`);
  if (!base || !/^https?:$/.test(base.protocol) || base.username || base.password) {
    throw new Error('--url: expected an address such as http://127.0.0.1:9003');
  }
  // The console's link can be pasted as it is.
  const credential = token?.trim() || new URLSearchParams(base.hash.slice(1)).get('token');
  if (!credential) throw new CallError(401, 'No credential: set ADMITD_OPERATOR_TOKEN, or give --token.');
  const api = new OperatorClient(new URL(base.pathname.replace(/\/*$/, '/'), base), credential);
  await api.session();
  return api;
}

/** A command with the options that reach the operator API, and an exit code for each kind of failure. */
export function operatorCommand<Flags>(name: string, run: (call: Call<Flags>) => Promise<void>): Command {
  return new Command(name)
    .addOption(
      new Option('--url <url>', 'the operator API').env('ADMITD_OPERATOR_URL').default('http://127.0.0.1:9003'),
    )
    .addOption(new Option('--token <token>', "an operator's token or JWT").env('ADMITD_OPERATOR_TOKEN'))
    .option('--json', 'print JSON')
    .action(async function (this: Command) {
      const flags = this.opts<Flags & CallFlags>();
      // The reader, such as `head`, has had enough.
      process.stdout.on('error', ({ code }: NodeJS.ErrnoException) => process.exit(code === 'EPIPE' ? 0 : 1));
      try {
        await run({
          api: await signIn(flags),
          flags,
          args: this.args,
          output: (document, render) => (flags.json ? printJson(document) : print(render(document))),
        });
      } catch (error) {
        if (!(error instanceof CallError)) throw error;
        console.error(`admitd: ${visible(error.message)}`);
        process.exitCode = error.isPassing ? EXIT_UNAVAILABLE : (EXIT_CODES[error.status] ?? 1);
      }
    });
}

export const reasonOption = (): Option => new Option('-r, --reason <text>', 'why, for the audit').makeOptionMandatory();

export function contractPath(id = ''): string {
  // In a URL, an empty id or one of dots would lead to another call.
  if (!/\w/.test(id)) throw new CallError(404, `"${id}" is not a contract's id.`);
  return `v1/contracts/${encodeURIComponent(id.trim())}`;
}
