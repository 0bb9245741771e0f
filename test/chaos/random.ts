import { hash } from 'node:crypto';

/** A stream of choices that depends only on its name, so one agent's do not shift with another's timing. */
export function randomness(...name: (string | number)[]) {
  let drawn = 0;
  const below = (limit: number) => hash('sha256', `${name} ${drawn++}`, 'buffer').readUInt32BE() % limit;
  return {
    between: (least: number, most: number) => least + below(most - least + 1),
    pick: <T>(choices: readonly T[]) => choices[below(choices.length)],
    shuffle: <T>(items: readonly T[]) =>
      items
        .map((item) => ({ item, rank: below(2 ** 32) }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}

export type Random = ReturnType<typeof randomness>;
