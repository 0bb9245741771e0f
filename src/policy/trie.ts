// Finds the routes that a request could reach under any reading of its path, in time that follows the path's length.
import type { RouteMatch } from './model.ts';
import { foldSegment, mayEndPath } from './path.ts';
import type { Route } from './routes.ts';
import { patternOf } from './scope.ts';

const ANY_HOST = '';

/** Routes by host. */
type Shelf = Map<string, Route[]>;

interface Node {
  literals?: Map<string, Node>;
  wildcard?: Node;
  prefixes?: Shelf;
  paths?: Shelf;
}

/** Is shown each route that is found. A route can be shown twice. */
export interface Visitor {
  readonly host: string;
  readonly path: string;
  visit(route: Route): void;
}

/** Folded, with null for a wildcard. */
export function segmentsOf(match: RouteMatch): (string | null)[] {
  const segments = patternOf(match)
    .split('/')
    .filter((segment) => segment !== '');
  return segments.map((segment) => (segment === '*' ? null : foldSegment(segment)));
}

function show(shelf: Shelf | undefined, visitor: Visitor): void {
  if (shelf === undefined) return;
  const anywhere = shelf.get(ANY_HOST);
  if (anywhere !== undefined) for (const route of anywhere) visitor.visit(route);
  const here = shelf.get(visitor.host);
  if (here !== undefined) for (const route of here) visitor.visit(route);
}

/** `from` is the slash before the next segment. */
function walk(node: Node, from: number, visitor: Visitor): void {
  show(node.prefixes, visitor);
  if (node.literals === undefined && node.wildcard === undefined && node.paths === undefined) return;
  const { path } = visitor;
  for (let start = from + 1; start < path.length; ) {
    const slash = path.indexOf('/', start);
    const end = slash < 0 ? path.length : slash;
    const segment = path.slice(start, end);
    const name = foldSegment(segment);
    // Most origins skip an empty segment, but some give it to a parameter.
    if (name === '' && start === from + 1 && node.wildcard) walk(node.wildcard, end, visitor);
    const mayEnd = slash >= 0 && mayEndPath(segment);
    if (name !== '') {
      const literal = node.literals?.get(name);
      if (literal) walk(literal, end, visitor);
      if (node.wildcard) walk(node.wildcard, end, visitor);
      if (mayEnd) show(literal?.paths, visitor);
      if (mayEnd) show(node.wildcard?.paths, visitor);
      return;
    }
    if (mayEnd) show(node.paths, visitor);
    start = end + 1;
  }
  show(node.paths, visitor);
}

export class RouteTrie {
  readonly #root: Node = {};

  constructor(routes: readonly Route[]) {
    for (const route of routes) {
      let node = this.#root;
      for (const segment of segmentsOf(route.match)) {
        const next: Node = (segment === null ? node.wildcard : node.literals?.get(segment)) ?? {};
        if (segment === null) node.wildcard = next;
        else node.literals = (node.literals ?? new Map()).set(segment, next);
        node = next;
      }
      const kind = route.match.prefix === undefined ? 'paths' : 'prefixes';
      const host = route.match.host ?? ANY_HOST;
      const shelf: Shelf = node[kind] ?? new Map();
      if (!shelf.get(host)?.push(route)) shelf.set(host, [route]);
      node[kind] = shelf;
    }
  }

  find(visitor: Visitor): void {
    walk(this.#root, 0, visitor);
  }

  /** The routes, no longer than `match`, that share a host and a path with it. */
  overlapping(match: RouteMatch): Route[] {
    const on = (shelf: Shelf = new Map()): Route[] =>
      (match.host === undefined
        ? [...shelf.values()]
        : [shelf.get(ANY_HOST) ?? [], shelf.get(match.host) ?? []]
      ).flat();
    let nodes = [this.#root];
    let found = on(this.#root.prefixes);
    for (const segment of segmentsOf(match)) {
      nodes = nodes
        .flatMap(({ literals, wildcard }) => [
          wildcard,
          ...(segment === null ? (literals?.values() ?? []) : [literals?.get(segment)]),
        ])
        .filter((node) => node !== undefined);
      found = found.concat(nodes.flatMap((node) => on(node.prefixes)));
    }
    return found.concat(nodes.flatMap((node) => on(node.paths)));
  }
}
