apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: admitd
spec:
  workloadSelector:
    labels:
      admitd/gateway: istio
  configPatches:
    - applyTo: CLUSTER
      match:
        context: GATEWAY
      patch:
        operation: ADD
        value:
          name: admitd_check
          cluster_type:
            name: envoy.cluster.dns
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
              dns_lookup_family: V4_PREFERRED
              dns_refresh_rate: 1s
          load_assignment:
            cluster_name: admitd_check
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address:
                          address: admitd
                          port_value: 9001
          circuit_breakers:
            thresholds:
              - max_connections: 1000000
                max_retries: 1000000
                max_pending_requests: 2048
                max_requests: 2048
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              common_http_protocol_options:
                max_requests_per_connection: 900
              explicit_http_config:
                http2_protocol_options:
                  connection_keepalive:
                    interval: 1s
                    timeout: 3.5s
          connect_timeout: 0.5s
          health_checks:
            - timeout: 2s
              interval: 1s
              no_traffic_interval: 1s
              unhealthy_interval: 0.25s
              unhealthy_threshold: 2
              healthy_threshold: 1
              grpc_health_check: {}
          common_lb_config:
            healthy_panic_threshold:
              value: 1
            update_merge_window: 0s
          ignore_health_on_host_removal: true
          lb_policy: LEAST_REQUEST
    - applyTo: CLUSTER
      match:
        context: GATEWAY
      patch:
        operation: ADD
        value:
          name: admitd_grpc
          cluster_type:
            name: envoy.cluster.dns
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
              dns_lookup_family: V4_PREFERRED
              dns_refresh_rate: 1s
          load_assignment:
            cluster_name: admitd_grpc
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address:
                          address: admitd
                          port_value: 9001
          circuit_breakers:
            thresholds:
              - max_connections: 1000000
                max_retries: 1000000
                max_pending_requests: 1000000
                max_requests: 1000000
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              common_http_protocol_options:
                max_requests_per_connection: 900
              explicit_http_config:
                http2_protocol_options:
                  connection_keepalive:
                    interval: 1s
                    timeout: 3.5s
          connect_timeout: 0.5s
          health_checks:
            - timeout: 2s
              interval: 1s
              no_traffic_interval: 1s
              unhealthy_interval: 0.25s
              unhealthy_threshold: 2
              healthy_threshold: 1
              grpc_health_check: {}
          common_lb_config:
            healthy_panic_threshold:
              value: 1
            update_merge_window: 0s
          ignore_health_on_host_removal: true
          lb_policy: LEAST_REQUEST
    - applyTo: CLUSTER
      match:
        context: GATEWAY
      patch:
        operation: ADD
        value:
          name: admitd_agent
          cluster_type:
            name: envoy.cluster.dns
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
              dns_lookup_family: V4_PREFERRED
              dns_refresh_rate: 1s
          load_assignment:
            cluster_name: admitd_agent
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address:
                          address: admitd
                          port_value: 9002
          circuit_breakers:
            thresholds:
              - max_connections: 1000000
                max_retries: 1000000
                max_pending_requests: 1000000
                max_requests: 1000000
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              common_http_protocol_options:
                idle_timeout: 60s
              explicit_http_config:
                http_protocol_options: {}
          connect_timeout: 0.5s
          health_checks:
            - timeout: 2s
              interval: 1s
              no_traffic_interval: 1s
              unhealthy_interval: 0.25s
              unhealthy_threshold: 2
              healthy_threshold: 1
              http_health_check:
                path: /readyz
          common_lb_config:
            healthy_panic_threshold:
              value: 1
            update_merge_window: 0s
          ignore_health_on_host_removal: true
    - applyTo: CLUSTER
      match:
        context: GATEWAY
      patch:
        operation: ADD
        value:
          name: admitd_relay
          cluster_type:
            name: envoy.cluster.dns
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
              dns_lookup_family: V4_PREFERRED
              dns_refresh_rate: 1s
          load_assignment:
            cluster_name: admitd_relay
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address:
                          address: admitd
                          port_value: 9004
          circuit_breakers:
            thresholds:
              - max_connections: 1000000
                max_retries: 1000000
                max_pending_requests: 1000000
                max_requests: 1000000
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              common_http_protocol_options:
                idle_timeout: 60s
              explicit_http_config:
                http_protocol_options: {}
          connect_timeout: 0.5s
          health_checks:
            - timeout: 2s
              interval: 1s
              no_traffic_interval: 1s
              unhealthy_interval: 0.25s
              unhealthy_threshold: 2
              healthy_threshold: 1
              http_health_check:
                path: /readyz
          common_lb_config:
            healthy_panic_threshold:
              value: 1
            update_merge_window: 0s
          ignore_health_on_host_removal: true
    - applyTo: LISTENER
      match:
        context: GATEWAY
      patch:
        operation: MERGE
        value:
          per_connection_buffer_limit_bytes: 8388608
    - applyTo: NETWORK_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
      patch:
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            delayed_close_timeout: 0s
            local_reply_config:
              mappers:
                - filter:
                    and_filter:
                      filters:
                        - status_code_filter:
                            comparison:
                              op: GE
                              value:
                                default_value: 500
                        - extension_filter:
                            name: envoy.access_loggers.extension_filters.cel
                            typed_config:
                              "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                              expression: ((response.code_details.startsWith('ext_authz_error') || response.code_details.startsWith('ext_proc_error')) && !has(upstream.address)) || (xds.route_name == 'admitd_relay' && response.code_details.matches('no_healthy_upstream|connection_(failure|timeout)'))
                  status_code: 503
                  headers_to_add:
                    - header:
                        key: cache-control
                        value: no-store
                    - header:
                        key: admission-reason
                        value: unavailable
                    - header:
                        key: stripe-should-retry
                        value: "true"
                    - header:
                        key: x-should-retry
                        value: "true"
                    - header:
                        key: retry-after
                        value: "1"
                    - header:
                        key: retry-after-ms
                        value: "1000"
                  body:
                    inline_string: '{"type":"https://api.example.com/admission/problems/unavailable","title":"The request could not be decided","status":503,"detail":"Wait for Retry-After, then retry.","reason":"unavailable","retryable":true,"error":{"code":"unavailable","message":"The request could not be decided. Wait for Retry-After, then retry."}}'
                  body_format_override:
                    content_type: application/problem+json
                    text_format_source:
                      inline_string: "%LOCAL_REPLY_BODY%"
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter:
                name: envoy.filters.http.router
      patch:
        operation: INSERT_BEFORE
        value:
          name: admitd.strip_headers
          disabled: true
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter:
                name: envoy.filters.http.router
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ext_authz
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            transport_api_version: V3
            grpc_service:
              envoy_grpc:
                cluster_name: admitd_check
                skip_envoy_headers: true
              retry_policy:
                retry_on: connect-failure,refused-stream
                num_retries: 3
                retry_back_off:
                  base_interval: 0.005s
                  max_interval: 60s
                retry_host_predicate:
                  - name: envoy.retry_host_predicates.previous_hosts
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                host_selection_retry_max_attempts: 32
              timeout: 2s
            failure_mode_allow: false
            status_on_error:
              code: ServiceUnavailable
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter:
                name: envoy.filters.http.router
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ext_proc
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
            grpc_service:
              envoy_grpc:
                cluster_name: admitd_grpc
                skip_envoy_headers: true
              retry_policy:
                retry_on: connect-failure,refused-stream
                num_retries: 3
                retry_back_off:
                  base_interval: 0.005s
                  max_interval: 60s
                retry_host_predicate:
                  - name: envoy.retry_host_predicates.previous_hosts
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                host_selection_retry_max_attempts: 32
            failure_mode_allow: false
            status_on_error:
              code: ServiceUnavailable
            processing_mode:
              request_header_mode: SEND
              response_header_mode: SKIP
              response_trailer_mode: SEND
            allow_mode_override: true
            mutation_rules:
              allow_envoy: true
            message_timeout: 10s
            max_message_timeout: 300s
            route_cache_action: RETAIN
            response_attributes:
              - response.code_details
              - upstream.request_attempt_count
            metadata_options:
              forwarding_namespaces:
                untyped:
                  - envoy.filters.http.ext_authz
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          portNumber: 8080
      patch:
        operation: INSERT_FIRST
        value:
          name: admitd_relay
          match:
            prefix: /
            headers:
              - name: idempotency-key
                present_match: true
              - name: :method
                string_match:
                  safe_regex:
                    regex: POST|PUT|PATCH|DELETE
              - name: upgrade
                present_match: false
              - name: content-type
                string_match:
                  prefix: application/grpc
                invert_match: true
                treat_missing_header_as_empty: true
          route:
            cluster: admitd_relay
            timeout: 0s
            retry_policy:
              retry_on: connect-failure,refused-stream
              num_retries: 3
              retry_back_off:
                base_interval: 0.005s
                max_interval: 60s
              retry_host_predicate:
                - name: envoy.retry_host_predicates.previous_hosts
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: 32
          request_body_buffer_limit: 65536
          request_headers_to_add:
            - header:
                key: admission-client
                value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %DOWNSTREAM_PEER_URI_SAN%"
              append_action: OVERWRITE_IF_EXISTS_OR_ADD
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              disabled: true
            envoy.filters.http.ext_proc:
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              disabled: true
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          portNumber: 8080
      patch:
        operation: INSERT_FIRST
        value:
          name: admitd_agent_api
          match:
            path: /.well-known/oauth-authorization-server
          route:
            cluster: admitd_agent
            timeout: 70s
            retry_policy:
              retry_on: connect-failure,refused-stream
              num_retries: 3
              retry_back_off:
                base_interval: 0.005s
                max_interval: 60s
              retry_host_predicate:
                - name: envoy.retry_host_predicates.previous_hosts
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: 32
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings:
                context_extensions:
                  admitd: agent-api
            envoy.filters.http.ext_proc:
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              disabled: true
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          portNumber: 8080
      patch:
        operation: INSERT_FIRST
        value:
          name: admitd_agent_api
          match:
            path: /.well-known/oauth-protected-resource
          route:
            cluster: admitd_agent
            timeout: 70s
            retry_policy:
              retry_on: connect-failure,refused-stream
              num_retries: 3
              retry_back_off:
                base_interval: 0.005s
                max_interval: 60s
              retry_host_predicate:
                - name: envoy.retry_host_predicates.previous_hosts
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: 32
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings:
                context_extensions:
                  admitd: agent-api
            envoy.filters.http.ext_proc:
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              disabled: true
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          portNumber: 8080
      patch:
        operation: INSERT_FIRST
        value:
          name: admitd_agent_api
          match:
            path: /.well-known/admission
          route:
            cluster: admitd_agent
            timeout: 70s
            retry_policy:
              retry_on: connect-failure,refused-stream
              num_retries: 3
              retry_back_off:
                base_interval: 0.005s
                max_interval: 60s
              retry_host_predicate:
                - name: envoy.retry_host_predicates.previous_hosts
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: 32
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings:
                context_extensions:
                  admitd: agent-api
            envoy.filters.http.ext_proc:
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              disabled: true
    - applyTo: HTTP_ROUTE
      match:
        context: GATEWAY
        routeConfiguration:
          portNumber: 8080
      patch:
        operation: INSERT_FIRST
        value:
          name: admitd_agent_api
          match:
            path_separated_prefix: /admission
          route:
            cluster: admitd_agent
            timeout: 70s
            retry_policy:
              retry_on: connect-failure,refused-stream
              num_retries: 3
              retry_back_off:
                base_interval: 0.005s
                max_interval: 60s
              retry_host_predicate:
                - name: envoy.retry_host_predicates.previous_hosts
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              host_selection_retry_max_attempts: 32
          typed_per_filter_config:
            envoy.filters.http.ext_authz:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
              check_settings:
                context_extensions:
                  admitd: agent-api
            envoy.filters.http.ext_proc:
              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
              disabled: true
