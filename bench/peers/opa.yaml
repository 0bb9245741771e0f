plugins:
  envoy_ext_authz_grpc:
    addr: 127.0.0.1:${GRPC_PORT}
    path: envoy/authz/result
    skip-request-body-parse: true

decision_logs:
  console: true

# Off by default. With it a token's signature is checked once, as in admitd.
caching:
  inter_query_builtin_value_cache:
    named:
      io_jwt:
        max_num_entries: 10000
