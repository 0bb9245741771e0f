import { expect, onTestFinished, test } from 'vitest';
import { type Column, table } from '../../src/cli/table.ts';

const COLUMNS: Column<null>[] = [
  { title: 'ID', cell: () => 'abc' },
  { title: 'LEFT', cell: () => '4,987/5,000', spare: true },
  { title: 'WORKLOAD', cell: () => 'acme:blue/crawler#run-7', elastic: true },
  { title: 'PURPOSE', cell: () => 'Index the whole manual', elastic: true, spare: true },
];

test.each([
  [0, 'abc  4,987/5,000  acme:blue/crawler#run-7  Index the whole manual'],
  [52, 'abc  4,987/5,000  acme:blue/crawl…  Index the whole…'],
  [45, 'abc  4,987/5,000  acme:blue/crawler#run-7'],
  [30, 'abc  acme:blue/crawler#run-7'],
])('in %i columns, spare ones give way to the rest', (columns, line) => {
  const before = process.stdout.columns;
  onTestFinished(() => void Object.assign(process.stdout, { columns: before }));
  process.stdout.columns = columns;
  expect(table(COLUMNS, [null])[1]).toBe(line);
});
