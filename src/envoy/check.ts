// The ext_authz adapter.
import { status as grpcStatus } from '@grpc/grpc-js';
import type { Decider } from '../admission/decider.ts';
import { type HeaderList, isAnswer, type Pass } from '../admission/decision.ts';
import type { Answer } from '../protocol/problem.ts';
import type { EdgeRequest } from '../protocol/request.ts';
import { type Call, type Method, unary } from './calls.ts';
import { joinHeaders } from './headers.ts';
import { APPEND_ACTION, type CheckRequest, type CheckResponse, type HeaderValueOption } from './messages.ts';
import { encodeCheckResponse } from './protos.ts';
import { remembering } from './remembering.ts';

/** A part that is missing stays empty, which no decision allows. */
function toEdgeRequest({ attributes }: CheckRequest): EdgeRequest {
  const http = attributes?.request?.http;
  return {
    id: http?.id ?? '',
    method: http?.method ?? '',
    host: http?.host ?? '',
    path: http?.path ?? '',
    headers: http?.headers ?? joinHeaders(http?.headerMap),
    address: attributes?.source?.address?.socketAddress?.address ?? '',
    principal: attributes?.source?.principal,
  };
}

/** ext_authz reads only `value`. */
function options(headers: HeaderList, appendAction?: HeaderValueOption['appendAction']): HeaderValueOption[] {
  return headers.map(([key, value]) => ({ header: { key, value }, appendAction }));
}

const denial = remembering(
  ({ status, headers, body }: Answer): Buffer =>
    encodeCheckResponse({
      status: { code: grpcStatus.PERMISSION_DENIED },
      deniedResponse: { status: { code: status }, headers: options(Object.entries(headers)), body },
    }),
);

function approval({ setHeaders, removeHeaders, responseHeaders, responseDefaults, ticket }: Pass): CheckResponse {
  const responseHeadersToAdd = options(responseHeaders);
  if (responseDefaults) responseHeadersToAdd.push(...options(responseDefaults, APPEND_ACTION.addIfAbsent));
  return {
    status: { code: grpcStatus.OK },
    okResponse: { headers: options(setHeaders), headersToRemove: removeHeaders as string[], responseHeadersToAdd },
    // Every pass has one, if only an empty one: that is how the stream knows that there was a Check.
    dynamicMetadata: { fields: { ticket: { stringValue: ticket ? JSON.stringify(ticket) : '' } } },
  };
}

function reply(call: Call<CheckResponse | Buffer>, response: CheckResponse | Buffer): void {
  call.write(response);
  call.end();
}

export function checkMethod(decider: Decider): Method {
  return unary((message: CheckRequest, call: Call<CheckResponse | Buffer>) => {
    const request = toEdgeRequest(message);
    if (message.attributes?.contextExtensions?.admitd === 'agent-api') {
      reply(call, approval(decider.passToAgentApi(request)));
      return;
    }
    void decider.decide(request).then((decision) => {
      if (!call.isOver) reply(call, isAnswer(decision) ? denial(decision) : approval(decision));
      else if (!isAnswer(decision)) decider.abandon(decision);
    });
  });
}
