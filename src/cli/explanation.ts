// What `policy explain` works out: the steps of the decision that need no Redis, each with the line that settles it.
import { checkClass, checkScope, classOf, isMcpMessage, type Permission, permit } from '../admission/permit.ts';
import { keyRulesOf, parseKey } from '../idempotency/key.ts';
import { formatKey } from '../policy/document.ts';
import type { Compiled } from '../policy/load.ts';
import type { Offer, Rules, Target } from '../policy/model.ts';
import type { Resolution } from '../policy/resolve.ts';
import { placeOf, type Settings } from '../policy/routes.ts';
import { coveringEntry } from '../policy/scope.ts';
import { quote, suggest } from '../policy/shapes.ts';
import { readTarget } from '../policy/target.ts';
import { priceOfTool } from '../policy/tools.ts';
import { formatDuration, formatRate } from '../policy/units.ts';
import { CLASSES } from '../protocol/contract.ts';
import { HEADERS, isAgentApi } from '../protocol/names.ts';
import { isRefusal, REASONS, type Reason, type Refusal, refuse } from '../protocol/reasons.ts';
import type { EdgeRequest } from '../protocol/request.ts';

export interface Step {
  readonly setting: string;
  readonly value: string | number;
  /** Absent for a default. */
  readonly line?: number;
  readonly key?: string;
  /** Set where the path is the route's only in another spelling, and the route's rule is the stricter. */
  readonly respelled?: true;
}

export interface Explanation {
  /** What an enforced route does. */
  readonly decision: 'allow' | 'deny';
  readonly status?: number;
  readonly reason?: Reason;
  readonly detail: string;
  /** Whether a refusal would only be logged. */
  readonly shadow: boolean;
  readonly steps: readonly Step[];
}

export interface Question {
  readonly request: EdgeRequest;
  /** Absent for a request with no token. */
  readonly offer?: string;
  readonly tool?: string;
}

type Place = (path: PropertyKey[]) => Pick<Step, 'line' | 'key'>;

function routeSteps(
  { file }: Compiled,
  { rules, sources }: Resolution,
  target: Target,
  place: Place,
  tool?: string,
): Step[] {
  const step = (setting: string, value: Step['value'], key = setting as keyof Settings, ...below: string[]): Step => {
    const match = sources[key];
    if (match)
      return {
        setting,
        value,
        ...place([...placeOf(match.route, key), ...below]),
        ...(!match.sure && { respelled: true }),
      };
    return { setting, value, ...((key === 'mode' || key === 'idempotency') && file[key] && place([key])) };
  };
  const { idempotency: keys, mcp } = rules;
  const steps = [step('access', rules.access), step('mode', rules.shadow ? 'shadow' : 'enforce')];
  if (mcp && tool !== undefined) {
    const price = priceOfTool(rules, tool);
    const cost = mcp.toolCosts.has(tool)
      ? step('cost', price.cost, 'mcp', 'tool_costs', tool)
      : step('cost', price.cost);
    return [...steps, step('class', price.class, 'mcp', 'read_tools'), cost];
  }
  steps.push(
    isMcpMessage(rules, target)
      ? step('class', 'by the message: give --tool for a call', 'mcp')
      : step('class', classOf(rules, target)),
  );
  steps.push(step('cost', rules.cost), step('idempotency', keys ? (keys.required ? 'required' : 'optional') : 'off'));
  if (keys && sources.retention) steps.push(step('retention', formatDuration(keys.retentionMs)));
  if (keys?.caller) steps.push(step('caller', Object.entries(keys.caller).flat().join(' ')));
  if (keys && sources.on_unknown) steps.push(step('on_unknown', keys.onUnknown));
  return steps;
}

function offerSteps({ name, budget, ttlMs, approval }: Offer, entry: number, place: Place): Step[] {
  const amounts = [`${budget.requests} requests and ${budget.mutations} mutations per ${formatDuration(ttlMs)}`];
  if (budget.inFlight) amounts.push(`${budget.inFlight} in flight`);
  if (budget.rate) amounts.push(formatRate(budget.rate));
  return [
    {
      setting: 'scope',
      value: entry < 0 ? 'not covered' : 'covered',
      ...place(['offers', name, 'scope', ...(entry < 0 ? [] : [entry])]),
    },
    { setting: 'budget', value: amounts.join(', '), ...place(['offers', name, 'budget']) },
    { setting: 'approval', value: approval, ...place(['offers', name, 'approval']) },
  ];
}

function judgeKey(rules: Rules, request: EdgeRequest, hasContract: boolean): Refusal | undefined {
  const keys = keyRulesOf(rules, hasContract);
  if (!keys) return undefined;
  const field = request.headers[HEADERS.idempotencyKey];
  if (field === undefined) return keys.required ? refuse('idempotency_key_missing') : undefined;
  const key = parseKey(field, keys.keyFormat);
  return isRefusal(key) ? key : undefined;
}

/** A refusal, or how the request passes. The contract is a new one with all of the offer, and its token has every class that it can use. */
function judge(
  compiled: Compiled,
  { request, tool }: Question,
  target: Target,
  rules: Rules,
  offer?: Offer,
): Refusal | string {
  if (rules.access === 'bypass') return 'Envoy lets it through without asking admitd.';
  if (rules.access === 'public') return judgeKey(rules, request, false) ?? 'It passes, and nothing is charged.';
  if (!offer) {
    if (rules.access === 'contract') return refuse('token_missing', 'Give --offer to see what a contract would get.');
    const rate = formatRate(compiled.policy.anonymous.perAddress);
    return judgeKey(rules, request, false) ?? `It passes within the anonymous allowance, ${rate} for each address.`;
  }
  const permission: Permission = { scope: offer.scope, classes: offer.budget.mutations > 0 ? CLASSES : ['read'] };
  // Of MCP messages, only a call can be a mutation.
  const operation = isMcpMessage(rules, target) ? 'read' : classOf(rules, target);
  const price = tool === undefined ? { class: operation, cost: rules.cost } : priceOfTool(rules, tool);
  const barred =
    permit(offer, permission, target, rules) ??
    checkScope(offer, permission, target, tool) ??
    checkClass(permission, price.class);
  if (barred) return barred;
  const isMutation = price.class === 'mutate';
  if (price.cost > offer.budget.requests) return refuse('requests_exhausted', 'It costs more than the whole budget.');
  const spends = `It spends ${price.cost} of ${offer.budget.requests} requests`;
  const mutation = ` and 1 of ${offer.budget.mutations} mutations, and needs a token with the scope "mutate"`;
  return judgeKey(rules, request, true) ?? `${spends}${isMutation ? mutation : ''}.`;
}

function conclude(verdict: Refusal | string, shadow: boolean, steps: Step[]): Explanation {
  if (typeof verdict === 'string') return { decision: 'allow', detail: verdict, shadow, steps };
  const { status, title } = REASONS[verdict.refused];
  return { decision: 'deny', status, reason: verdict.refused, detail: verdict.detail ?? `${title}.`, shadow, steps };
}

export function explain(compiled: Compiled, question: Question): Explanation {
  const { policy, table, report } = compiled;
  const offer = question.offer === undefined ? undefined : policy.offers.get(question.offer);
  if (question.offer !== undefined && !offer) {
    throw new Error(
      `no offer is named ${quote(question.offer)}; ${suggest(question.offer, [...policy.offers.keys()])}`,
    );
  }
  const [path = ''] = question.request.path.split('?');
  if (isAgentApi(path)) {
    throw new Error(`${quote(path)} is a path of admitd's agent API: no route or offer applies to it`);
  }
  const target = readTarget(question.request);
  if (isRefusal(target)) return conclude(target, policy.shadow, []);

  const resolution = table.trace(target);
  const { rules } = resolution;
  const { tool } = question;
  if (question.tool !== undefined && !isMcpMessage(rules, target))
    throw new Error(`--tool has no use here: ${target.method} ${target.path} is not a POST to an MCP route`);
  const place: Place = (path) => ({ line: report.lineOf(path), key: formatKey(path) });
  const steps = routeSteps(compiled, resolution, target, place, tool);
  if (rules.refusal?.refused === 'out_of_scope')
    steps.unshift({ setting: 'host', value: 'not served', ...place(['hosts']) });
  if (offer && (rules.access === 'contract' || rules.access === 'shared')) {
    steps.push(...offerSteps(offer, coveringEntry(offer.scope, target, tool), place));
  }
  return conclude(judge(compiled, question, target, rules, offer), rules.shadow, steps);
}
