// Which requests Envoy may pass without asking. Only those that are plainly on a bypass route match: any spelling
// that an origin might read as another request falls through to admitd, which refuses or passes it. No enforced
// route needs leaving out, because a policy with one inside a bypass route does not load.
import type { Policy, RouteMatch } from '../../policy/model.ts';
import { patternOf } from '../../policy/scope.ts';
import type { Config } from './options.ts';

const CHARACTER = String.raw`[\w~!$&'()*+,=:@-]`;
// A space, or a letter outside ASCII. The lead bytes left out begin overlong forms, and look-alikes of dot and slash.
const ESCAPE = '(?i:%20|%(?:c[3-9a-f]|d[0-9a-f]|e[13-9a-d]|e0%[ab][0-9a-f])(?:%[89ab][0-9a-f])+)';
/** Not empty, and if it has a dot then it ends in a plain character: nothing can trim it down to `..`. */
const SEGMENT = String.raw`(?:(?:${CHARACTER}|${ESCAPE}|\.)*${CHARACTER}|(?:${CHARACTER}|${ESCAPE})+)`;
/** A parameter whose name may be `_method`. */
const METHOD_PARAMETER = String.raw`(?i)[^?]*\?(?:.*[&;])?(?:\+|%20)*(?:[_.]|%5f|%2e)(?:m|%[46]d).*`;

/** Headers by which some origins take a request for another. */
export const OVERRIDE_HEADERS = [
  'x-http-method-override',
  'x-http-method',
  'x-method-override',
  'x-original-url',
  'x-rewrite-url',
];

/** Stands for every segment, method and host that no route names. */
const OTHER = 'admitd-other';

const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
const matches = (name: string, regex: string): Config => ({ name, string_match: { safe_regex: { regex } } });

function pathRegex(route: RouteMatch): string {
  const pattern = patternOf(route).split('*').map(literal).join(SEGMENT);
  const path = route.prefix === undefined ? pattern : `${pattern.replace(/\/$/, '')}(?:/${SEGMENT})*/?`;
  return String.raw`${path}(?:\?[!-~]*)?`;
}

/** A route with no `access` of its own may have `bypass` from another that covers only a part of it. */
function isWhollyBypassed(policy: Policy, route: RouteMatch): boolean {
  const pattern = patternOf(route).replaceAll('*', OTHER);
  const path = route.prefix === undefined ? pattern : `${pattern.replace(/\/$/, '')}/${OTHER}`;
  const host = route.host ?? OTHER;
  return (route.methods ?? [OTHER.toUpperCase()]).every(
    (method) => policy.rulesFor({ method, host, path, query: '', upgrade: false }).access === 'bypass',
  );
}

function matchOf(route: RouteMatch): Config {
  const { host } = route;
  const methods = route.methods?.includes('GET') ? new Set([...route.methods, 'HEAD']) : route.methods;
  const headers = [
    matches(':path', pathRegex(route)),
    { ...matches(':path', METHOD_PARAMETER), invert_match: true },
    ...(methods ? [matches(':method', [...methods].join('|'))] : []),
    ...(host ? [matches(':authority', String.raw`(?i)${literal(host)}(?::\d+)?`)] : []),
    ...OVERRIDE_HEADERS.map((name) => ({ name, present_match: false })),
  ];
  return { prefix: '/', headers };
}

/** Envoy's route matches for the policy's bypass routes. */
export function bypassMatches(policy: Policy): Config[] {
  return policy.routes
    .filter(({ match, rules }) => rules.access === 'bypass' && isWhollyBypassed(policy, match))
    .map(({ match }) => matchOf(match));
}
