import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Tally } from '../../src/oversight/tally.ts';

test('the leaders hold the largest counts of each kind, and are at most twice the size asked for', () => {
  const counts = fc.array(fc.tuple(fc.nat(5), fc.nat(5)), { maxLength: 60 });
  const property = fc.property(counts, fc.integer({ min: 1, max: 10 }), (pairs, size) => {
    const rows = pairs.map(([allowed, refused], index) => [`${index}`, allowed, refused] as const);
    const leaders = new Tally().addAll(rows).leaders(size);
    expect(leaders.length).toBeLessThanOrEqual(2 * size);
    for (const column of [1, 2]) {
      const largest = (list) =>
        list
          .map((row) => row[column])
          .filter(Boolean)
          .sort((a, b) => b - a)
          .slice(0, size);
      expect(largest(leaders)).toEqual(largest(rows));
    }
  });
  fc.assert(property, { seed: 1 });
});
