# Envoy for the floor and the peers. Each of them runs `bootstrap` with its own choice of `filters` before the router.
filters:
  opa:
    name: envoy.filters.http.ext_authz
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
      transport_api_version: V3
      grpc_service: { envoy_grpc: { cluster_name: opa }, timeout: 5s }

  jwt_authn:
    name: envoy.filters.http.jwt_authn
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
      providers:
        site:
          issuer: https://api.example.com
          audiences: [https://api.example.com]
          local_jwks: { filename: $JWKS_FILE }
          jwt_cache_config: { jwt_cache_size: 10000 }
          payload_in_metadata: claims
          claim_to_headers: [{ claim_name: contract, header_name: admission-contract }]
      rules: [{ match: { prefix: / }, requires: { provider_name: site } }]

  rbac:
    name: envoy.filters.http.rbac
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
      rules:
        action: ALLOW
        policies:
          docs:
            permissions:
              - and_rules:
                  rules:
                    - header: { name: ":method", string_match: { exact: GET } }
                    - url_path: { path: { prefix: /docs/ } }
            principals:
              - sourced_metadata:
                  metadata_matcher:
                    filter: envoy.filters.http.jwt_authn
                    path: [{ key: claims }, { key: prefix }]
                    value: { string_match: { exact: /docs/ } }

  ratelimit:
    name: envoy.filters.http.ratelimit
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
      domain: bench
      timeout: 5s
      failure_mode_deny: true
      rate_limit_service:
        transport_api_version: V3
        grpc_service: { envoy_grpc: { cluster_name: limiter } }

bootstrap:
  static_resources:
    listeners:
      - name: edge
        address: { socket_address: { address: 127.0.0.1, port_value: $EDGE_PORT } }
        filter_chains:
          - filters:
              - name: envoy.filters.network.http_connection_manager
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                  stat_prefix: edge
                  use_remote_address: true
                  route_config:
                    virtual_hosts:
                      - name: site
                        domains: ["*"]
                        rate_limits:
                          - actions:
                              [{ request_headers: { header_name: admission-contract, descriptor_key: contract } }]
                        routes: [{ match: { prefix: / }, route: { cluster: origin } }]
                  http_filters:
                    - name: envoy.filters.http.router
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
