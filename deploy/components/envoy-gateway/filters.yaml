# Both filters are on the Gateway, so that every route is enforced, those added later too. A policy of the same kind on
# a route replaces the Gateway's: give one of your own a mergeType. docs/envoy.md has the reason for each setting.
#
# Health is checked over HTTP. A gRPC check would send the cluster's name as its authority, and Node refuses the
# slashes in it.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: admitd
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: Gateway, name: admitd }]
  extAuth:
    timeout: 2s
    statusOnError: 503
    grpc:
      backendRefs: [{ name: admitd, port: 9001 }]
      backendSettings:
        timeout: { tcp: { connectTimeout: 500ms } }
        circuitBreaker: { maxPendingRequests: 2048, maxParallelRequests: 2048, maxRequestsPerConnection: 900 }
        http2: { connectionKeepalive: { interval: 2400ms, timeout: 2s } }
        retry:
          numRetries: 3
          retryOn: { triggers: [connect-failure, refused-stream] }
          perRetry: { backOff: { baseInterval: 5ms, maxInterval: 60s } }
        healthCheck:
          panicThreshold: 1
          active:
            type: HTTP
            http: { hostname: admitd, path: /readyz }
            overrides: { port: 9002 }
            interval: 1s
            timeout: 2s
            unhealthyThreshold: 2
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: admitd
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: Gateway, name: admitd }]
  extProc:
    - messageTimeout: 10s
      statusOnError: 503
      # There is no setting for trailers, so admitd asks for them on each stream.
      processingMode:
        allowModeOverride: true
        request: {}
        response: { attributes: [response.code_details, upstream.request_attempt_count] }
      metadata: { accessibleNamespaces: [envoy.filters.http.ext_authz] }
      backendRefs: [{ name: admitd, port: 9001 }]
      backendSettings:
        timeout: { tcp: { connectTimeout: 500ms } }
        circuitBreaker:
          maxConnections: 1000000
          maxPendingRequests: 1000000
          maxParallelRequests: 1000000
          maxRequestsPerConnection: 900
        http2: { connectionKeepalive: { interval: 2400ms, timeout: 2s } }
        retry:
          numRetries: 3
          retryOn: { triggers: [connect-failure, refused-stream] }
          perRetry: { backOff: { baseInterval: 5ms, maxInterval: 60s } }
        healthCheck:
          panicThreshold: 1
          active:
            type: HTTP
            http: { hostname: admitd, path: /readyz }
            overrides: { port: 9002 }
            interval: 1s
            timeout: 2s
            unhealthyThreshold: 2
---
# The agent API's Check only passes on the client's certificate, and removes a forged one.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: admitd-agent-api
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: HTTPRoute, name: admitd-agent-api }]
  extAuth:
    timeout: 2s
    statusOnError: 503
    contextExtensions: [{ name: admitd, type: Value, value: agent-api }]
    grpc:
      backendRefs: [{ name: admitd, port: 9001 }]
      backendSettings:
        timeout: { tcp: { connectTimeout: 500ms } }
        circuitBreaker: { maxPendingRequests: 2048, maxParallelRequests: 2048, maxRequestsPerConnection: 900 }
        http2: { connectionKeepalive: { interval: 2400ms, timeout: 2s } }
        retry:
          numRetries: 3
          retryOn: { triggers: [connect-failure, refused-stream] }
          perRetry: { backOff: { baseInterval: 5ms, maxInterval: 60s } }
        healthCheck:
          panicThreshold: 1
          active:
            type: HTTP
            http: { hostname: admitd, path: /readyz }
            overrides: { port: 9002 }
            interval: 1s
            timeout: 2s
            unhealthyThreshold: 2
---
# Empty policies turn the filters off. A keyed write is decided on its way back from the relay.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: admitd-relay
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: HTTPRoute, name: admitd-relay }]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: admitd-own-routes
spec:
  targetRefs:
    - { group: gateway.networking.k8s.io, kind: HTTPRoute, name: admitd-agent-api }
    - { group: gateway.networking.k8s.io, kind: HTTPRoute, name: admitd-relay }
