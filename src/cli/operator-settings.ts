// Checks the operators' flags of `serve`. No message repeats a secret.
import { resolve } from 'node:path';
import { SELF } from '../contracts/service.ts';
import type { NamedToken, Provider } from '../http/operator/sign-in.ts';
import type { WebhookTarget } from '../oversight/notifier.ts';
import { claimPath } from '../policy/claims.ts';
import { isLoopback } from '../policy/host.ts';
import { ROLES, type Role } from '../protocol/oversight.ts';
import type { OperatorFlags } from './operator-options.ts';

const MIN_TOKEN_LENGTH = 16;
const MIN_SECRET_BYTES = 24;

export interface OperatorSettings {
  readonly tokens: readonly NamedToken[];
  readonly provider?: Provider;
  readonly webhook?: WebhookTarget;
}

const itemsOf = (list = ''): string[] => list.split(/[,\n]/).flatMap((item) => item.trim() || []);

function roleOf(typed: string, where: string): Role {
  const role = ROLES.find((known) => known === typed.trim().toLowerCase());
  if (!role) throw new Error(`${where}: the role must be one of ${ROLES.join(', ')}`);
  return role;
}

function checkedToken(token: string, where: string): string {
  if (token.length >= MIN_TOKEN_LENGTH && /^[!-~]+$/.test(token)) return token;
  const rule = `${MIN_TOKEN_LENGTH} or more ASCII characters with no space`;
  throw new Error(`${where}: a token is ${rule}; "openssl rand -hex 24" makes one`);
}

function tokensOf({ operatorToken, operatorTokens }: OperatorFlags): NamedToken[] {
  const tokens = itemsOf(operatorTokens).map((item, index): NamedToken => {
    const where = `--operator-tokens, item ${index + 1}`;
    const [, name, role = '', token = ''] = /^([\w.@+-]{1,64})\s*:([^:]*):\s*(.*)$/.exec(item) ?? [];
    if (!name) throw new Error(`${where}: expected NAME:ROLE:TOKEN, with a name of letters, digits and . @ + - _`);
    if (name.toLowerCase() === SELF) throw new Error(`${where}: the name ${SELF} is kept for admitd's own changes`);
    return { name, role: roleOf(role, where), token: checkedToken(token, where) };
  });
  const token = operatorToken?.trim();
  if (token) tokens.push({ name: 'admin', role: 'admin', token: checkedToken(token, '--operator-token') });
  if (new Set(tokens.map(({ token }) => token)).size < tokens.length) {
    throw new Error('--operator-tokens: two operators have the same token, so the audit could not tell them apart');
  }
  return tokens;
}

function urlOf(text: string, flag: string): URL {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error(`${flag}: expected a URL that starts with https://`);
  if (url.username || url.password) throw new Error(`${flag}: the URL cannot hold a user name or password`);
  return url;
}

/** Whoever could change the keys on their way could sign in as anybody. */
function keysUrlOf(text: string, flag: string): string {
  const { protocol, hostname } = urlOf(text, flag);
  if (protocol === 'http:' && !isLoopback(hostname)) throw new Error(`${flag}: keys must come over https://`);
  return text;
}

function providerOf(flags: OperatorFlags): Provider | undefined {
  const [issuer, keys, audience] = [flags.operatorIssuer, flags.operatorIssuerKeys, flags.operatorAudience].map(
    (text) => text?.trim(),
  );
  const roles = itemsOf(flags.operatorRoles).map((item) => {
    const [, role, value] = /^([^=]+)=\s*(.+)$/.exec(item) ?? [];
    if (!role || !value) throw new Error(`--operator-roles: expected ROLE=VALUE, such as admin=sre, not "${item}"`);
    return { role: roleOf(role, `--operator-roles, "${item}"`), value };
  });
  if (!issuer && !keys && !audience && roles.length === 0) return undefined;
  if (!issuer || !audience || roles.length === 0) {
    throw new Error('signing in by JWT needs all of --operator-issuer, --operator-audience and --operator-roles');
  }

  const roleClaim = claimPath(flags.operatorRoleClaim?.trim() || 'groups');
  const provider = { issuer, audience, roleClaim, roles };
  if (!keys) return { ...provider, keys: { url: keysUrlOf(issuer, '--operator-issuer'), discover: true } };
  if (!keys.includes('://')) return { ...provider, keys: { file: resolve(keys) } };
  return { ...provider, keys: { url: keysUrlOf(keys, '--operator-issuer-keys'), discover: false } };
}

function webhookOf({ approvalWebhook, approvalWebhookSecret }: OperatorFlags): WebhookTarget | undefined {
  const [url, secret] = [approvalWebhook?.trim(), approvalWebhookSecret?.trim()];
  if (!url && !secret) return undefined;
  if (!url || !secret) throw new Error('--approval-webhook and --approval-webhook-secret need each other');
  const base64 = secret.replace(/^whsec_/, '');
  const key = Buffer.from(base64, 'base64');
  if (key.length < MIN_SECRET_BYTES || key.toString('base64') !== base64) {
    const how = 'echo "whsec_$(openssl rand -base64 32)"';
    throw new Error(`--approval-webhook-secret: expected ${MIN_SECRET_BYTES} or more bytes in base64, as from ${how}`);
  }
  return { url: urlOf(url, '--approval-webhook').href, secret };
}

export function readOperatorSettings(flags: OperatorFlags): OperatorSettings {
  const settings = { tokens: tokensOf(flags), provider: providerOf(flags), webhook: webhookOf(flags) };
  if (settings.tokens.length === 0 && !settings.provider) {
    throw new Error(
      'no operator could sign in: give --operator-token (or ADMITD_OPERATOR_TOKEN), --operator-tokens or --operator-issuer',
    );
  }
  return settings;
}
