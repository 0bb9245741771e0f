import type { ScopeEntry } from '../protocol/contract.ts';
import { describeScope } from '../protocol/display.ts';
import type { RouteMatch, Target } from './model.ts';
import { matchesPath } from './path.ts';

export const patternOf = (entry: RouteMatch): string => entry.prefix ?? entry.path ?? '';

/** Whether the entry's `prefix` or `path` surely matches. */
export function coversPath(entry: RouteMatch, path: string): boolean {
  return matchesPath(patternOf(entry), entry.prefix !== undefined, path);
}

/** The index of the first entry that allows the request, or -1. With no tool given, `tools` is ignored. */
export function coveringEntry(scope: readonly ScopeEntry[], target: Target, tool?: string): number {
  for (let index = 0; index < scope.length; index++) {
    const entry = scope[index] as ScopeEntry;
    if (entry.methods !== undefined && !entry.methods.includes(target.method)) continue;
    if (entry.host !== undefined && entry.host !== target.host) continue;
    if (tool !== undefined && entry.tools !== undefined && !entry.tools.includes(tool)) continue;
    if (coversPath(entry, target.path)) return index;
  }
  return -1;
}

export function covers(scope: readonly ScopeEntry[], target: Target, tool?: string): boolean {
  return coveringEntry(scope, target, tool) >= 0;
}

/** Whether `outer` has every host and path that `inner` has. No literal segment is `*`, so only a `*` matches one. */
export function encloses(outer: RouteMatch, inner: RouteMatch): boolean {
  if (outer.host !== undefined && outer.host !== inner.host) return false;
  return (outer.prefix !== undefined || inner.prefix === undefined) && coversPath(outer, patternOf(inner));
}

/** An undefined item stands for all of them, which only an absent list allows. */
const allows = (items: readonly string[] | undefined, item: string | undefined): boolean =>
  items === undefined || (item !== undefined && items.includes(item));

/** Which entry of a scope that is not within `outer` is too wide, and what there is to choose from. */
export function describeExcess(inner: readonly ScopeEntry[], outer: readonly ScopeEntry[]): string {
  const wide = inner.find((entry) => !isWithin([entry], outer)) as ScopeEntry;
  return `"${describeScope(wide)}" is not within "${outer.map(describeScope).join('; ')}".`;
}

/** Whether `outer` allows all that `inner` does. One inner entry's methods and tools may come from several outer ones. */
export function isWithin(inner: readonly ScopeEntry[], outer: readonly ScopeEntry[]): boolean {
  return inner.every((entry) => {
    const around = outer.filter((wider) => encloses(wider, entry));
    return (entry.methods ?? [undefined]).every((method) => {
      const wider = around.filter(({ methods }) => allows(methods, method));
      return (entry.tools ?? [undefined]).every((tool) => wider.some(({ tools }) => allows(tools, tool)));
    });
  });
}
