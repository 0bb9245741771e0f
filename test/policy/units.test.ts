import fc from 'fast-check';
import { expect, test } from 'vitest';
import { budgetSchema, ttlSchema } from '../../src/policy/terms.ts';
import { countBetween, duration, formatDuration, formatRate, rate, size } from '../../src/policy/units.ts';

const schemas = { duration, size, rate, count: countBetween(0), ttl: ttlSchema };
const per = (count, periodMs) => ({ count, periodMs });

test.each([
  [
    'duration',
    ['90s', '1m30s', '1m 30s', '1.5 minutes', '1 minute and 30 seconds', 'PT1M30S', 'pt90s', '90000ms'],
    90_000,
  ],
  ['duration', ['1h30m', '1H30M', '1 hour, 30 mins', '1.5h', 'PT1.5H', '90 Minutes'], 5_400_000],
  ['duration', ['7d', '1w', 'P1W', 'P6DT24H', '1 week'], 604_800_000],
  ['size', ['8MiB', '8 MiB', '8Mi', '8mib', '8192KiB', '8,192 KiB', '8_388_608', 8388608, '8388608 bytes'], 8_388_608],
  ['size', ['1.5MB', '1500kB', '1500 kb'], 1_500_000],
  [
    'count',
    ['10000', '10_000', '10,000', '10 000', "10'000", '10k', '1e4', '10000.0', ' 10000 ', '010000', 10_000],
    10_000,
  ],
  ['count', ['1.1M', '1100k'], 1_100_000],
  ['rate', ['50/s', '50 / s', '50/sec', '50 per second', '50rps', '50r/s', '50 req/s', '50/1s', '50/S'], per(50, 1000)],
  ['rate', ['600/min', '600/m', '600/minute', '600 rpm', '600/PT1M'], per(600, 60_000)],
  ['rate', ['100/10s', '100 requests per 10 seconds'], per(100, 10_000)],
  ['rate', ['10_000_000/d', '10M/day'], per(1e7, 86_400_000)],
  ['ttl', [600, '600', '10m'], 600_000],
])('each %s in %j is %j', (kind, spellings, value) => {
  expect(spellings.map((spelling) => schemas[kind].parse(spelling))).toEqual(spellings.map(() => value));
});

test.each([
  ['duration', ['90', 90], 'write 90s'],
  ['duration', ['1M', 'P1M'], 'minutes or months'],
  ['duration', ['1.500s'], 'ambiguous'],
  ['duration', ['1h30', '1,5h', '1:30', '-5s', '1 month', '1y', 'soon', '5s!', 'PT'], 'is not a duration'],
  ['duration', ['0s'], 'too short'],
  ['duration', ['367d'], 'above the limit'],
  ['size', ['8M', '1.500MB'], 'ambiguous'],
  ['size', ['1,5MB', '0', '1.5'], 'whole number'],
  ['count', ['1.000', '1.000.000'], 'ambiguous'],
  ['count', ['1,5', '-1', '2.5', '0x10', '1m', 'unlimited', 'Infinity', '10,00'], 'whole number'],
  ['count', ['10000000000001', '1e400'], 'above the limit'],
  ['rate', ['50', '/s'], 'a count and a period'],
  ['rate', ['0/s', '0.5/s'], 'has a count'],
  ['rate', ['5/M', '5/10', '5/month'], 'has a period'],
  ['ttl', [0, '500ms'], 'too short'],
])('each %s in %j is refused with "%s"', (kind, spellings, words) => {
  for (const spelling of spellings) expect(schemas[kind].safeParse(spelling).error?.issues[0].message).toContain(words);
});

test('what is formatted reads back as the same value', () => {
  const ms = fc.integer({ min: 1, max: 366 * 86_400_000 });
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 1e13 }),
      fc.oneof(ms, fc.constantFrom(1, 1000, 60_000, 3_600_000)),
      (count, periodMs) => {
        expect(duration.parse(formatDuration(periodMs))).toBe(periodMs);
        expect(rate.parse(formatRate({ count, periodMs }))).toEqual({ count, periodMs });
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test('a budget holds only what was given, so that it can be spread over another', () => {
  expect(budgetSchema.parse({ in_flight: 2, mutations: 0 })).toStrictEqual({ inFlight: 2, mutations: 0 });
  expect(budgetSchema.parse({})).toStrictEqual({});
});
