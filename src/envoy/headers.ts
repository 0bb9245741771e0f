// Headers between Envoy's messages and plain types.
import type { HeaderList } from '../admission/decision.ts';
import type { Head, Replay } from '../admission/exchange.ts';
import type { Answer } from '../protocol/problem.ts';
import type { HeaderMutation, ProcessingResponse, TextHeaderMap } from './messages.ts';
import { decodeHeaderMap, decodeTextHeaderMap, encodeProcessingResponse } from './protos.ts';
import { remembering } from './remembering.ts';

/** Joins repeats as Envoy does when it sends a plain map. */
export function joinHeaders(map: TextHeaderMap | undefined): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const { key, value, rawValue } of map?.headers ?? []) {
    const text = rawValue ?? value ?? '';
    headers[key] = Object.hasOwn(headers, key) ? `${headers[key]}${key === 'cookie' ? '; ' : ','}${text}` : text;
  }
  return headers;
}

export const readHeaders = (encoded: Buffer | undefined): Record<string, string> =>
  joinHeaders(encoded && decodeTextHeaderMap(encoded));

/** ext_proc reads only `raw_value`, and replaces a header unless told to append. */
export function headerMutation(set: HeaderList, removeHeaders?: readonly string[]): HeaderMutation {
  return {
    setHeaders: set.map(([key, value]) => ({ header: { key, rawValue: Buffer.from(value) } })),
    removeHeaders: removeHeaders as string[] | undefined,
  };
}

export function readHead(encoded: Buffer | undefined): Head {
  const lines = ((encoded && decodeHeaderMap(encoded).headers) ?? []).map(
    ({ key, value, rawValue }) => [key, rawValue?.toString('latin1') ?? value ?? ''] as const,
  );
  const status = Number(lines.find(([name]) => name === ':status')?.[1]);
  return { status, headers: lines.filter(([name]) => !name.startsWith(':')) };
}

/** Adds each line of a `Head` beside any of its name that the response has. */
export function headerAddition(lines: HeaderList): HeaderMutation {
  return {
    setHeaders: lines.map(([key, value]) => ({
      header: { key, rawValue: Buffer.from(value, 'latin1') },
      // Envoy gives its own replies a Content-Type, which must go.
      append: { value: key !== 'content-type' },
      keepEmptyValue: true,
    })),
  };
}

export function replayResponse({ status, headers, body }: Replay): ProcessingResponse {
  return { immediateResponse: { status: { code: status }, headers: headerAddition(headers), body } };
}

export const immediateResponse = remembering(
  ({ status, headers, body }: Answer): Buffer =>
    encodeProcessingResponse({
      immediateResponse: {
        status: { code: status },
        headers: headerMutation(Object.entries(headers)),
        body: Buffer.from(body),
      },
    }),
);
