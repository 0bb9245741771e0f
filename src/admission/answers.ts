import { LRUCache } from 'lru-cache';
import { type Answer, type Audience, isBrowser, renderRefusal } from '../protocol/problem.ts';
import type { Refusal } from '../protocol/reasons.ts';

const recent = new LRUCache<string, Answer>({ max: 256 });

/**
 * As `renderRefusal`, but the same refusal again gets the same object, which the adapters then need not encode again.
 * Refusals come in storms, and must stay cheaper than the requests that they keep out.
 */
export function answerFor(refusal: Refusal, audience: Audience): Answer {
  const { refused, detail, retryAfterMs, renewableAt, members } = refusal;
  if (members || audience.headers.origin !== undefined || isBrowser(audience)) return renderRefusal(refusal, audience);
  const key = `${audience.site} ${refused} ${retryAfterMs} ${renewableAt} ${detail}`;
  let answer = recent.get(key);
  if (!answer) {
    answer = renderRefusal(refusal, audience);
    recent.set(key, answer);
  }
  return answer;
}
