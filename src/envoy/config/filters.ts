import { HEADERS } from '../../protocol/names.ts';
import { renderRefusal } from '../../protocol/problem.ts';
import { refuse } from '../../protocol/reasons.ts';
import { AUTHZ_FILTER, PROC_FILTER } from '../messages.ts';
import { CLUSTERS, RETRY_UNSENT } from './clusters.ts';
import { type Config, type EnvoyOptions, typed } from './options.ts';
import { RELAY_ROUTE } from './relay.ts';

/** Removes headers where admitd is not there to do it. */
export const STRIP_FILTER = 'admitd.strip_headers';

/** What only admitd may say to an origin, or to its own agent API. */
const ASSERTED = [HEADERS.contract, HEADERS.workload, HEADERS.tenant, HEADERS.class, HEADERS.peer];

const UNAVAILABLE = { code: 'ServiceUnavailable' };

const serviceAt = (cluster: string): Config => ({
  envoy_grpc: { cluster_name: cluster, skip_envoy_headers: true },
  retry_policy: RETRY_UNSENT,
});

export function removeHeaders(namePattern: string): Config {
  return { request_mutations: [{ remove_on_match: { key_matcher: { safe_regex: { regex: namePattern } } } }] };
}

/** A site that fails open must not pass on a client's own copies of admitd's headers when it does. */
function stripFilter({ policy }: EnvoyOptions): Config {
  const mutations = removeHeaders(ASSERTED.join('|').replaceAll('-', '[-_.]'));
  return {
    name: STRIP_FILTER,
    disabled: policy.shadow ? undefined : true,
    typed_config: typed('filters.http.header_mutation.v3.HeaderMutation', policy.shadow ? { mutations } : {}),
  };
}

function authzFilter({ policy, wiring }: EnvoyOptions): Config {
  return {
    name: AUTHZ_FILTER,
    // The agent API's routes turn it on in every wiring.
    disabled: wiring === 'proc' ? true : undefined,
    typed_config: typed('filters.http.ext_authz.v3.ExtAuthz', {
      transport_api_version: 'V3',
      // A Check may wait for a slot, and one that Envoy abandons keeps its charge.
      grpc_service: { ...serviceAt(CLUSTERS.check), timeout: '2s' },
      failure_mode_allow: policy.shadow,
      status_on_error: UNAVAILABLE,
    }),
  };
}

function procFilter({ policy, wiring }: EnvoyOptions): Config {
  const deciding = wiring === 'proc';
  return {
    name: PROC_FILTER,
    typed_config: typed('filters.http.ext_proc.v3.ExternalProcessor', {
      grpc_service: serviceAt(CLUSTERS.grpc),
      failure_mode_allow: policy.shadow,
      status_on_error: UNAVAILABLE,
      // Waiting for trailers holds the stream to the response's last byte, and sends admitd none of it.
      processing_mode: { request_header_mode: 'SEND', response_header_mode: 'SKIP', response_trailer_mode: 'SEND' },
      allow_mode_override: true,
      // To put back X-Envoy-External-Address after the relay, and to replay an origin's own X-Envoy headers.
      mutation_rules: { allow_envoy: true },
      message_timeout: '10s',
      max_message_timeout: '300s',
      route_cache_action: 'RETAIN',
      request_attributes: deciding ? ['source.address', 'connection.uri_san_peer_certificate'] : undefined,
      response_attributes: ['response.code_details', 'upstream.request_attempt_count'],
      metadata_options: deciding
        ? { receiving_namespaces: { untyped: [PROC_FILTER] } }
        : { forwarding_namespaces: { untyped: [AUTHZ_FILTER] } },
    }),
  };
}

/** Leaves the filter out when Check's ticket is empty, as for a public route. With no ticket at all it still runs. */
function unlessIdle(filter: Config): Config {
  const ticket = { filter: AUTHZ_FILTER, path: [{ key: 'ticket' }] };
  const isEmpty = { value: { string_match: { exact: '' } } };
  const predicate = {
    input: { name: 'ticket', typed_config: typed('matching.common_inputs.network.v3.DynamicMetadataInput', ticket) },
    custom_match: { name: 'empty', typed_config: typed('matching.input_matchers.metadata.v3.Metadata', isEmpty) },
  };
  const action = { name: 'skip', typed_config: typed('filters.common.matcher.action.v3.SkipFilter') };
  return {
    name: filter.name,
    typed_config: typed('common.matching.v3.ExtensionWithMatcher', {
      xds_matcher: {
        matcher_list: { matchers: [{ predicate: { single_predicate: predicate }, on_match: { action } }] },
      },
      extension_config: filter,
    }),
  };
}

/**
 * admitd's filters, in order. They go last before the router, so that nothing changes a request once decided.
 * `hasMatchers` is false for a build of Envoy that may lack the extensions that match on metadata.
 */
export function admitdFilters(options: EnvoyOptions, hasMatchers = true): Config[] {
  const checking = [stripFilter(options), authzFilter(options)];
  if (options.wiring === 'authz') return checking;
  const proc = procFilter(options);
  return [...checking, options.wiring === 'both' && hasMatchers ? unlessIdle(proc) : proc];
}

export const ROUTER_FILTER: Config = {
  name: 'envoy.filters.http.router',
  typed_config: typed('filters.http.router.v3.Router'),
};

/**
 * Makes Envoy's own answer, when admitd gives none, the problem document that admitd would have sent. That document
 * invites a retry, so it is not given once the origin has had the request.
 */
export function unavailableReply({ policy }: EnvoyOptions): Config {
  const { status, headers, body } = renderRefusal(refuse('unavailable'), { site: policy.site, cors: [], headers: {} });
  const { 'content-type': contentType, ...others } = headers;
  // Every shed request is tested, and `matches` in place of these would make it cost Envoy more.
  const erred = ['authz', 'proc'].map((name) => `response.code_details.startsWith('ext_${name}_error')`).join(' || ');
  const undecided = `(${erred}) && !has(upstream.address)`;
  const unrelayed = `xds.route_name == '${RELAY_ROUTE}' && response.code_details.matches('no_healthy_upstream|connection_(failure|timeout)')`;
  const failed = `(${undecided}) || (${unrelayed})`;
  return {
    mappers: [
      {
        filter: {
          and_filter: {
            filters: [
              { status_code_filter: { comparison: { op: 'GE', value: { default_value: 500 } } } },
              {
                extension_filter: {
                  name: 'envoy.access_loggers.extension_filters.cel',
                  typed_config: typed('access_loggers.filters.cel.v3.ExpressionFilter', { expression: failed }),
                },
              },
            ],
          },
        },
        status_code: status,
        headers_to_add: Object.entries(others).map(([key, value]) => ({ header: { key, value } })),
        body: { inline_string: body },
        body_format_override: {
          content_type: contentType,
          text_format_source: { inline_string: '%LOCAL_REPLY_BODY%' },
        },
      },
    ],
  };
}
