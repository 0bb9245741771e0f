import { duration } from '../policy/units.ts';

/** Reads a flag as the policy reads a duration, except that it may be zero. */
export function durationOf(flag: string, text: string): number {
  if (/^0+\s*[a-z]*$/i.test(text)) return 0;
  const parsed = duration.safeParse(text);
  if (!parsed.success) throw new Error(`${flag}: ${parsed.error.issues[0]?.message}`);
  return parsed.data;
}
