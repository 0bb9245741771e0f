import type { FastifyInstance } from 'fastify';
import { type Role, reaches } from '../../protocol/oversight.ts';
import { isRefusal, refuse } from '../../protocol/reasons.ts';
import { bearerOf } from '../app.ts';
import type { Operator, Operators } from './sign-in.ts';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set on every call that needs a role. */
    operator: Operator;
  }
}

/** The least role that each call needs. A route that is not listed is refused to everybody. */
export const ACCESS: Readonly<Record<string, Role | 'anyone'>> = {
  // The console's files, which hold no data.
  'GET /*': 'anyone',

  'GET /v1/session': 'viewer',
  'GET /v1/contracts': 'viewer',
  'GET /v1/contracts/:id': 'viewer',
  'GET /v1/contracts/:id/history': 'viewer',
  'GET /v1/contracts/:id/refusals': 'viewer',
  'GET /v1/bans': 'viewer',
  'GET /v1/audit': 'viewer',
  'GET /v1/usage': 'viewer',
  'GET /v1/events': 'viewer',
  'GET /v1/idempotency/unknown': 'viewer',

  'POST /v1/contracts/:id/approve': 'approver',
  'POST /v1/contracts/:id/deny': 'approver',

  'POST /v1/contracts/:id/revoke': 'admin',
  'POST /v1/contracts/:id/amend': 'admin',
  'POST /v1/bans': 'admin',
  'DELETE /v1/bans': 'admin',
  'POST /v1/idempotency/unknown/:id/release': 'admin',
};

/** Applies the table to every route of `app`, before any body is read. */
export function guard(app: FastifyInstance, operators: Operators): void {
  app.decorateRequest('operator');
  app.addHook('onRequest', async (request, reply) => {
    const needed = ACCESS[`${request.method === 'HEAD' ? 'GET' : request.method} ${request.routeOptions.url}`];
    if (needed === 'anyone') return;
    if (!needed) return reply.refuse(refuse('forbidden', 'No role may make this call.'));

    reply.header('cache-control', 'no-store');
    const credential = bearerOf(request);
    const operator = credential
      ? await operators.signIn(credential)
      : refuse('token_missing', "Send an operator's token or JWT as a Bearer credential.");
    if (isRefusal(operator)) return reply.refuse(operator);
    if (!reaches(operator.role, needed)) {
      return reply.refuse(refuse('forbidden', `This needs the role ${needed}, and yours is ${operator.role}.`));
    }
    request.operator = operator;
  });
  // The usual challenge leads to the agents' discovery, which is no way in here.
  app.addHook('onSend', async (_request, reply) => {
    if (reply.statusCode === 401) reply.header('www-authenticate', 'Bearer realm="admitd operators"');
  });
}
