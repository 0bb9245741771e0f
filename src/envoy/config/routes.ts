import { HEADERS, PATHS, TOKEN_PREFIX } from '../../protocol/names.ts';
import { AUTHZ_FILTER, PROC_FILTER } from '../messages.ts';
import { bypassMatches, OVERRIDE_HEADERS } from './bypass.ts';
import { CLUSTERS, RETRY_UNSENT } from './clusters.ts';
import { removeHeaders, STRIP_FILTER } from './filters.ts';
import { type Config, type EnvoyOptions, typed } from './options.ts';
import { FIRST_PASS, NAME_CLIENT, RELAY_ROUTE, relayOf, SECOND_PASS } from './relay.ts';

const OFF: Config = { '@type': 'type.googleapis.com/envoy.config.route.v3.FilterConfig', disabled: true };

function procOff({ wiring }: EnvoyOptions): Config {
  return wiring === 'authz' ? {} : { [PROC_FILTER]: OFF };
}

/** The `typed_per_filter_config` of a route on which admitd is not asked. */
function filtersOff(options: EnvoyOptions): Config {
  return { [AUTHZ_FILTER]: OFF, ...procOff(options) };
}

/** The `typed_per_filter_config` of a route that leads to admitd itself, which its Check is told by `purpose`. */
function checkOnly(options: EnvoyOptions, purpose: string): Config {
  const settings = { check_settings: { context_extensions: { admitd: purpose } } };
  return { [AUTHZ_FILTER]: typed('filters.http.ext_authz.v3.ExtAuthzPerRoute', settings), ...procOff(options) };
}

function agentRoutes(options: EnvoyOptions): Config[] {
  const oauth = options.originServesOauth ? [] : [PATHS.protectedResource, PATHS.authorizationServer];
  const matches = [{ path_separated_prefix: PATHS.api }, ...[PATHS.discovery, ...oauth].map((path) => ({ path }))];
  return matches.map((match) => ({
    name: 'admitd_agent_api',
    match,
    // A wait for approval lasts up to 60 s.
    route: { cluster: CLUSTERS.agent, timeout: '70s', retry_policy: RETRY_UNSENT },
    typed_per_filter_config: checkOnly(options, 'agent-api'),
  }));
}

function toOrigin({ origin }: EnvoyOptions): Config {
  return {
    cluster: CLUSTERS.origin,
    // The default of 15 s covers the whole response, and would end downloads and event streams.
    timeout: '0s',
    host_rewrite_literal: origin.rewriteHost ? origin.url.host : undefined,
  };
}

/** The route in two forms, so that Envoy itself keeps admitd's token from the origin and leaves any other alone. */
function withoutToken(route: Config & { match: Config }): Config[] {
  const carries = { name: 'authorization', string_match: { contains: TOKEN_PREFIX } };
  const match = { ...route.match, headers: [...((route.match.headers ?? []) as Config[]), carries] };
  return [
    { ...route, match, request_headers_to_remove: [HEADERS.token, 'authorization'] },
    { ...route, request_headers_to_remove: [HEADERS.token] },
  ];
}

function bypassRoutes(options: EnvoyOptions): Config[] {
  // CGI and its heirs read `-`, `_` and `.` in a header's name alike. An override header in its usual spelling never
  // gets this far.
  const mutations = removeHeaders(['admission-.*', ...OVERRIDE_HEADERS].join('|').replaceAll('-', '[-_.]'));
  const strip = typed('filters.http.header_mutation.v3.HeaderMutationPerRoute', { mutations });
  return bypassMatches(options.policy).flatMap((match) =>
    withoutToken({
      name: 'admitd_bypass',
      match,
      route: toOrigin(options),
      typed_per_filter_config: { ...filtersOff(options), [STRIP_FILTER]: strip },
    }),
  );
}

/** ext_proc cannot add a response header before the response exists, so it leaves the values as metadata. */
function responseHeaders(): Config[] {
  const header = (key: string): Config => ({ key, value: `%DYNAMIC_METADATA(${PROC_FILTER}:${key})%` });
  const cors = ['allow-origin', 'allow-credentials', 'expose-headers'].map((name) => `access-control-${name}`);
  return [
    ...['ratelimit', 'ratelimit-policy', 'vary'].map((key) => ({ header: header(key) })),
    ...cors.map((key) => ({ header: header(key), append_action: 'ADD_IF_ABSENT' })),
  ];
}

/** Nothing is decided on the way to the relay, whose only way on is back through the filters. */
function relayRoutes(options: EnvoyOptions): Config[] {
  if (!relayOf(options)) return [];
  const route = { cluster: CLUSTERS.relay, timeout: '0s', retry_policy: RETRY_UNSENT };
  const undecided = { request_headers_to_add: [NAME_CLIENT], typed_per_filter_config: filtersOff(options) };
  // Envoy keeps a copy of a body that it may have to retry, and these senders are not yet known.
  return [{ name: RELAY_ROUTE, match: FIRST_PASS, route, request_body_buffer_limit: 65_536, ...undecided }];
}

/** Takes every request that is left: one with no route would skip the filters. */
function enforcedRoutes(options: EnvoyOptions): Config[] {
  const route = {
    name: 'admitd_enforced',
    match: { prefix: '/' },
    route: toOrigin(options),
    response_headers_to_add: options.wiring === 'proc' ? responseHeaders() : undefined,
  };
  return options.policy.shadow ? withoutToken(route) : [route];
}

/** The routes that go before a site's own, in order. */
export function ownRoutes(options: EnvoyOptions): Config[] {
  return [...agentRoutes(options), ...bypassRoutes(options), ...relayRoutes(options)];
}

/** The routes of a virtual host, in order. */
export function routes(options: EnvoyOptions): Config[] {
  return [...ownRoutes(options), ...enforcedRoutes(options)];
}

/** The routes of the listener that the relay returns to. Anything without a seal has none, and is refused. */
export function returnRoutes(options: EnvoyOptions): Config[] {
  return enforcedRoutes(options).map((route) => ({ ...route, match: SECOND_PASS }));
}
