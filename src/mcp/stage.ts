// On an MCP route every message is a POST to one path, so the body gives the class, the cost and the tool.
import type { BodyStage, Candidate, HeaderList, Ticket } from '../admission/decision.ts';
import { type Exchange, PARTIAL_BODY } from '../admission/exchange.ts';
import { chainOfLease, chargeFor, type Ledger } from '../admission/ledger.ts';
import {
  checkClass,
  checkScope,
  isMcpMessage,
  type Permission,
  standingOffer,
  WITHDRAWN,
} from '../admission/permit.ts';
import type { Slot } from '../admission/tenancy.ts';
import type { PolicySource, Target } from '../policy/model.ts';
import { priceOfTool } from '../policy/tools.ts';
import { HEADERS } from '../protocol/names.ts';
import { isRefusal, type Refusal, refuse } from '../protocol/reasons.ts';
import type { RequestFacts } from '../telemetry/event.ts';
import type { Recorder } from '../telemetry/recorder.ts';
import { type Message, readMessage } from './message.ts';

/** What the headers settled, for the stream. */
interface Deferred extends Permission {
  readonly issuer: string;
  readonly target: Target;
  readonly saidMethod?: string;
  readonly saidName?: string;
}

/** The methods of the protocol that change nothing at the origin. Any other is priced and scoped as a tool of its name. */
const READ_METHOD =
  /^(?:initialize|ping|server\/discover|(?:tools|prompts|resources|resources\/templates|tasks)\/list|prompts\/get|resources\/(?:read|subscribe|unsubscribe)|subscriptions\/listen|completion\/complete|logging\/setLevel|tasks\/(?:get|result|cancel|update)|notifications\/[\w/]+)$/;
const OTHER_CHARSET = /charset\s*=\s*(?!"?utf-?8"?\s*(?:;|$))/i;
const UNAVAILABLE = refuse('unavailable');

const tooLarge = (limit: number): Refusal =>
  refuse('body_too_large', `The limit for an MCP message is ${limit} bytes.`);

/** A value that cannot stand in a header is sent as `=?base64?...?=`. */
function decodeHeader(value: string | undefined): string | undefined {
  const encoded = value && /^=\?base64\?(.*)\?=$/i.exec(value)?.[1];
  return encoded ? Buffer.from(encoded, 'base64').toString() : value;
}

function toolOf({ method, name }: Message): string | undefined {
  if (method === 'tools/call') return name;
  return method === undefined || READ_METHOD.test(method) ? undefined : method;
}

export class McpStage implements BodyStage<Deferred> {
  readonly name = 'mcp';
  readonly #policy: PolicySource;
  readonly #ledger: Ledger;
  readonly #recorder: Recorder;

  constructor(policy: PolicySource, ledger: Ledger, recorder: Recorder) {
    this.#policy = policy;
    this.#ledger = ledger;
    this.#recorder = recorder;
  }

  defer({ request: { headers }, target, rules, bearer }: Candidate): Deferred | Refusal | undefined {
    if (!bearer || !rules.mcp || !isMcpMessage(rules, target)) return undefined;
    if (Number(headers['content-length']) > rules.mcp.maxRequestBytes) return tooLarge(rules.mcp.maxRequestBytes);
    if (
      (headers['content-encoding'] ?? 'identity') !== 'identity' ||
      OTHER_CHARSET.test(headers['content-type'] ?? '')
    ) {
      return refuse('request_ambiguous', 'An MCP message must be sent as plain UTF-8.');
    }
    const { scope, classes } = bearer.grant;
    const said = { saidMethod: headers['mcp-method'], saidName: decodeHeader(headers['mcp-name']) };
    return { scope, classes, issuer: bearer.issuer, target: { ...target, query: '' }, ...said };
  }

  open(ticket: Ticket, deferred: Deferred): Exchange {
    let isDeciding = false;
    let cutBy: Refusal | undefined;
    return {
      requestBody: async (body: Buffer, isWhole: boolean): Promise<Refusal | { setHeaders: HeaderList }> => {
        isDeciding = true;
        const message = await this.#read(deferred, body, isWhole);
        const { facts, refusal } = await this.#decide(ticket, deferred, cutBy ?? message);
        if (refusal) this.#recorder.refused(refusal, facts);
        else this.#recorder.allowed('within_contract', facts);
        return refusal && !facts.shadow ? refusal : { setHeaders: [[HEADERS.class, facts.class ?? 'mutate']] };
      },
      closed: (refusal?: Refusal): void => {
        if (refusal && !isDeciding && !cutBy) this.#recorder.refused(refusal, ticket.facts);
        cutBy ??= refusal ?? UNAVAILABLE;
      },
    };
  }

  async #decide(
    ticket: Ticket,
    deferred: Deferred,
    message: Message | Refusal,
  ): Promise<{ facts: RequestFacts; refusal?: Refusal }> {
    if (isRefusal(message)) return { facts: ticket.facts, refusal: message };
    const policy = this.#policy.current;
    const rules = policy.rulesFor(deferred.target);
    const tool = toolOf(message);
    const price = tool === undefined ? { class: 'read' as const, cost: rules.cost } : priceOfTool(rules, tool);
    const facts = { ...ticket.facts, class: price.class, tool };
    const offer = standingOffer(policy, facts.offer ?? '', deferred.issuer);
    const barred = offer
      ? (checkScope(offer, deferred, deferred.target, tool) ?? checkClass(deferred, price.class))
      : WITHDRAWN;
    if (barred) return { facts, refusal: barred };

    const charge = chargeFor(price.cost, price.class);
    const ruling = await this.#ledger.spend(chainOfLease(ticket.slot as Slot), charge).catch((error: unknown) => {
      this.#recorder.fault(error);
      return UNAVAILABLE;
    });
    return { facts, refusal: isRefusal(ruling) ? ruling : undefined };
  }

  async #read({ target, saidMethod, saidName }: Deferred, body: Buffer, isWhole: boolean): Promise<Message | Refusal> {
    const { mcp } = this.#policy.current.rulesFor(target);
    if (mcp && body.length > mcp.maxRequestBytes) return tooLarge(mcp.maxRequestBytes);
    if (!isWhole) return PARTIAL_BODY;
    const message = await readMessage(body);
    if (isRefusal(message)) return message;
    const disagrees = (said: string | undefined, read: string | undefined): boolean =>
      said !== undefined && said !== read;
    // The tasks methods put a task's id in Mcp-Name, and nothing here depends on it.
    if (disagrees(saidMethod, message.method) || (message.name !== undefined && disagrees(saidName, message.name))) {
      return refuse('request_ambiguous', 'The Mcp-Method or Mcp-Name header disagrees with the body.');
    }
    return message;
  }
}
