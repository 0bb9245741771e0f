// Counts, durations, sizes and rates as people write them. A value with two readings is refused, with the fix.
import parseDuration from 'parse-duration';
import type { Rate } from './model.ts';
import { Mistake, scalar } from './shapes.ts';

/** Lua in Redis prints 14 digits, so sums of counts up to this stay exact. */
export const MAX_COUNT = 1e13;
export const DAY_MS = 86_400_000;
export const MAX_DURATION_MS = 366 * DAY_MS;

function readCount(text: string, least: number): number | Mistake {
  if (/^[1-9]\d{0,2}(\.\d{3})+$/.test(text)) {
    return new Mistake(`is ambiguous: write ${text.replaceAll('.', '')} if the point separates thousands`);
  }
  const grouped = /^[1-9]\d{0,2}([,'\s]\d{3})+$|^\d+(_\d+)+$/.test(text);
  const [, digits, suffix] =
    /^\+?(\d+(?:\.\d+)?(?:[eE]\+?\d+)?)([kKM]?)$/.exec(grouped ? text.replace(/\D/g, '') : text) ?? [];
  const value = Number((Number(digits) * (suffix === 'M' ? 1e6 : suffix ? 1e3 : 1)).toPrecision(15));
  if (value > MAX_COUNT) return new Mistake('is above the limit of 10_000_000_000_000');
  if (!Number.isInteger(value) || value < least) return new Mistake(`is not a whole number of ${least} or more`);
  return value;
}

const UNIT = 'ms|msecs?|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|wks?|weeks?';
const AMOUNT = String.raw`\d+(?:\.\d+)?`;
// parse-duration skips what it does not know, so the whole text is checked first.
const SPELLED = new RegExp(String.raw`^(?:${AMOUNT}\s*(?:${UNIT})(?:,?\s+(?:and\s+)?)?)+$`, 'i');
const ISO_8601 = new RegExp(
  `^P(?=.)(?:${AMOUNT}W)?(?:${AMOUNT}D)?(?:T(?=.)(?:${AMOUNT}H)?(?:${AMOUNT}M)?(?:${AMOUNT}S)?)?$`,
  'i',
);

function readDuration(text: string): number | Mistake {
  if (/^\d+(\.\d+)?$/.test(text)) return new Mistake(`has no unit: write ${text}s for seconds, or use ms, m, h or d`);
  if (/^P?\d+\s*M$/.test(text)) return new Mistake('could be minutes or months: write it as 15m or 30d');
  if (/(^|[^\d.])[1-9]\d{0,2}\.\d00\s*[a-z]/i.test(text)) return new Mistake('is ambiguous: write it as 1500s or 1.5s');
  const iso = ISO_8601.test(text);
  if (!iso && !SPELLED.test(text)) return new Mistake('is not a duration such as 90s, 1h30m, 15 minutes, 7d or PT1H');
  const ms = Math.round(parseDuration(text.replace(iso ? /[PT]/gi : /,|\band\b/gi, ' ').toLowerCase()) ?? 0);
  if (ms < 1) return new Mistake('is too short: the least is 1ms');
  return ms > MAX_DURATION_MS ? new Mistake('is above the limit of 366d') : ms;
}

function readSize(text: string): number | Mistake {
  const [, amount = '', prefix = '', binary, bytes] =
    /^(\d(?:[\d_.,' ]*\d)?)\s*(?:([kmgt])(i)?)?(b|bytes?)?$/i.exec(text) ?? [];
  if (amount === '') return new Mistake('is not a size such as 512KiB, 8MiB or 1GB');
  if (prefix === '') return readCount(amount, 1);
  const letter = prefix.toUpperCase();
  if (!binary && !bytes) return new Mistake(`is ambiguous: write ${amount}${letter}iB or ${amount}${letter}B`);
  const units = /^\d+\.(\d{1,2}|\d{4,})$|^0\.\d+$/.test(amount) ? Number(amount) : readCount(amount, 1);
  if (units instanceof Mistake) return units;
  return readCount(String(Math.round(units * (binary ? 1024 : 1000) ** ('KMGT'.indexOf(letter) + 1))), 1);
}

function readRate(text: string): Rate | Mistake {
  const spelled = text.replace(/\s*[rq]p([smh])$/i, (_, unit: string) => `/${unit.toLowerCase()}`);
  const [, amount, period] = /^(.+?)\s*(?:r|reqs?|requests?)?\s*(?:\/|\sper\s)\s*(.+)$/i.exec(spelled) ?? [];
  if (amount === undefined || period === undefined) {
    return new Mistake('is not a count and a period, such as 50/s, 600/min or 100/10s');
  }
  const count = readCount(amount, 1);
  if (count instanceof Mistake) return new Mistake(`has a count that ${count.message}`);
  const periodMs = readDuration(/^[\dP]/.test(period) ? period : `1${period}`);
  return periodMs instanceof Mistake ? new Mistake(`has a period that ${periodMs.message}`) : { count, periodMs };
}

const LARGEST_FIRST = [
  ['d', DAY_MS],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
  ['ms', 1],
] as const;

/** Such as `1h30m`. */
export function formatDuration(ms: number): string {
  let left = Math.round(ms);
  let text = '';
  for (const [unit, unitMs] of LARGEST_FIRST) {
    if (left >= unitMs) text += `${Math.floor(left / unitMs)}${unit}`;
    left %= unitMs;
  }
  return text || '0s';
}

/** Such as `50/s`, `600/min` or `100/10s`. */
export function formatRate({ count, periodMs }: Rate): string {
  return `${count}/${periodMs === 60_000 ? 'min' : formatDuration(periodMs).replace(/^1(?=[a-z]+$)/, '')}`;
}

export function countBetween(least: number, most = MAX_COUNT) {
  return scalar('a whole number', (text) => {
    const value = readCount(text, least);
    return typeof value === 'number' && value > most ? new Mistake(`is above the limit of ${most}`) : value;
  });
}

/** A duration of a second or more. With `bareSeconds`, a number with no unit is seconds. */
export function lifetime(bareSeconds = false) {
  return scalar('a duration such as 15m', (text) => {
    const ms = readDuration(bareSeconds && /^\d+(\.\d+)?$/.test(text) ? `${text}s` : text);
    return typeof ms === 'number' && ms < 1000 ? new Mistake('is too short: the least is 1s') : ms;
  });
}

export function sizeUpTo(mostMiB: number) {
  return scalar('a size such as 8MiB', (text) => {
    const bytes = readSize(text);
    return typeof bytes === 'number' && bytes > mostMiB * 2 ** 20
      ? new Mistake(`is above the limit of ${mostMiB}MiB`)
      : bytes;
  });
}

/** To milliseconds. */
export const duration = scalar('a duration such as 90s', readDuration);
/** To bytes. */
export const size = scalar('a size such as 8MiB', readSize);
export const rate = scalar('a rate such as 50/s', readRate);
