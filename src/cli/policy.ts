import { Argument, Command } from 'commander';
import type { Finding } from '../policy/document.ts';
import type { Policy } from '../policy/model.ts';
import type { EdgeRequest, Wiring } from '../protocol/request.ts';
import { setting, wiringOption } from './flags.ts';

interface Flags {
  readonly policy: string;
  readonly wiring: Wiring;
  readonly json?: boolean;
  readonly strict?: boolean;
  readonly offer?: string;
  readonly tool?: string;
  readonly header?: string[];
}

/** So that a script can tell a request that is denied from a question that could not be answered. */
const EXIT_DENIED = 2;

const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** JSON has no maps or sets. */
const plain = (_: string, value: unknown): unknown =>
  value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;

async function check(argument: string | undefined, { policy: flag, wiring, json, strict }: Flags): Promise<void> {
  const file = argument ?? flag;
  const { compilePolicy, formatFinding, PolicyError, readPolicyText } = await import('../policy/load.ts');
  const { warningsOf } = await import('../policy/warnings.ts');
  let policy: Policy | undefined;
  let warnings: readonly Finding[] = [];
  let errors: readonly Finding[] = [];
  try {
    const compiled = compilePolicy(readPolicyText(file), file, { wiring });
    [policy, warnings] = [compiled.policy, warningsOf(compiled)];
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    errors = error.findings;
    if (!json) console.error(`${error.message}\n${file}: ${plural(errors.length, 'error')}`);
  }
  const ok = policy !== undefined && !(strict && warnings.length > 0);
  process.exitCode = ok ? 0 : 1;
  if (json) return console.log(JSON.stringify({ ok, file, errors, warnings, policy }, plain));
  if (!policy) return;
  for (const warning of warnings) console.log(formatFinding(file, { ...warning, key: `warning: ${warning.key}` }));
  const counts = [
    plural(policy.issuers.size, 'issuer'),
    plural(policy.routes.length, 'route'),
    plural(policy.offers.size, 'offer'),
  ];
  console.log(`${file} is valid: ${counts.join(', ')}, ${plural(warnings.length, 'warning')}`);
}

/** The URL is taken apart by hand, because a URL parser would repair the very spellings that are in question. */
function readRequest(words: string[], headerLines: string[], site: string): EdgeRequest {
  const [, method = 'GET', host = new URL(site).host, rest] =
    /^(?:([a-z-]+) +)?(?:https?:\/\/([^/?]+)|(?=\/))(.*)$/is.exec(words.join(' ')) ?? [];
  if (rest === undefined) throw new Error('give the request as [METHOD] /path or [METHOD] https://host/path');
  const headers = new Map<string, string>();
  for (const line of headerLines) {
    const [, typed, value = ''] = /^([^\s:]+):\s*(.*?)\s*$/s.exec(line) ?? [];
    if (typed === undefined) throw new Error(`give a header as "Name: value", not ${JSON.stringify(line)}`);
    const name = typed.toLowerCase();
    headers.set(name, headers.has(name) ? `${headers.get(name)},${value}` : value);
  }
  return {
    id: '',
    method: method.toUpperCase(),
    host: headers.get('host') ?? host,
    path: rest.startsWith('/') ? rest : `/${rest}`,
    headers: Object.fromEntries(headers),
    address: '',
  };
}

async function explainRequest(
  words: string[],
  { policy: file, wiring, json, offer, tool, header = [] }: Flags,
): Promise<void> {
  const { compilePolicy, readPolicyText } = await import('../policy/load.ts');
  const { explain } = await import('./explanation.ts');
  const compiled = compilePolicy(readPolicyText(file), file, { wiring });
  const result = explain(compiled, { request: readRequest(words, header, compiled.policy.site), offer, tool });
  const isRefused = result.decision === 'deny' && !result.shadow;
  process.exitCode = isRefused ? EXIT_DENIED : 0;
  if (json) return console.log(JSON.stringify(result));

  const refusal = `${result.status} ${result.reason}`;
  const verdict =
    result.decision === 'allow' ? 'allow' : isRefused ? `deny ${refusal}` : `pass in shadow, logged as ${refusal}`;
  console.log(`${verdict}: ${result.detail}`);
  const width = Math.max(...result.steps.map(({ value }) => String(value).length));
  for (const { setting, value, line, key, respelled } of result.steps) {
    const source = line === undefined ? 'default' : `${file}:${line} ${key}${respelled ? ', by another spelling' : ''}`;
    console.log(`  ${setting.padEnd(11)}  ${String(value).padEnd(width)}  ${source}`);
  }
}

function reading(name: string, description: string): Command {
  return new Command(name)
    .description(description)
    .addOption(setting('--policy <file>', 'the policy file').default('policy.yaml'))
    .addOption(wiringOption())
    .option('--json', 'print JSON');
}

export const policyCommand = new Command('policy')
  .description('check a policy file, and ask what it does')
  .addCommand(
    reading('check', 'list every mistake in a policy, and what is likely to be one')
      .addArgument(new Argument('[file]', 'in place of --policy'))
      .option('--strict', 'exit 1 on a warning too')
      .action(check),
  )
  .addCommand(
    reading('explain', `say what a request would get, and by which rule; exits ${EXIT_DENIED} if it is refused`)
      .argument('<request...>', 'a path or URL, after a method if that is not GET')
      .option('--offer <name>', 'send it under a new contract for this offer; without it, with no token')
      .option('--tool <name>', 'on an MCP route, the tool that it calls')
      .option('-H, --header <line>', 'a header, as "Name: value"; may be repeated', (line, lines: string[] = []) => [
        ...lines,
        line,
      ])
      .action(explainRequest),
  )
  .addCommand(
    new Command('schema')
      .description('print the JSON Schema of the policy file, for editors')
      .option('--json', 'the same: the schema is JSON')
      .action(async () => {
        const { policyJsonSchema } = await import('../policy/json-schema.ts');
        console.log(JSON.stringify(policyJsonSchema(), null, 2));
      }),
  );
