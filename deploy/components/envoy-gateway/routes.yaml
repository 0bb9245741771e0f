# Yours. A route must be on both listeners, as it is when its parent has no sectionName.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: origin
spec:
  parentRefs: [{ name: admitd }]
  rules:
    - matches: [{ path: { type: PathPrefix, value: / } }]
      backendRefs: [{ name: origin, port: 80 }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: admitd-agent-api
spec:
  parentRefs: [{ name: admitd }]
  rules:
    - matches:
        - path: { type: PathPrefix, value: /admission }
        - path: { type: Exact, value: /.well-known/admission }
        - path: { type: Exact, value: /.well-known/oauth-protected-resource }
        - path: { type: Exact, value: /.well-known/oauth-authorization-server }
      backendRefs: [{ name: admitd, port: 9002 }]
---
# Keyed writes go to the relay, which finishes them although their clients leave.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: admitd-relay
spec:
  parentRefs: [{ name: admitd, sectionName: http }]
  rules:
    # An expression, because it outranks every PathPrefix of yours, and the prefix / would outrank none.
    - matches:
        - &keyed
          method: POST
          path: { type: RegularExpression, value: /.* }
          headers: [{ type: RegularExpression, name: Idempotency-Key, value: .* }]
        - { <<: *keyed, method: PUT }
        - { <<: *keyed, method: PATCH }
        - { <<: *keyed, method: DELETE }
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier:
            set:
              - name: Admission-Client
                value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %DOWNSTREAM_PEER_URI_SAN%"
      backendRefs: [{ name: admitd, port: 9004 }]
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: admitd
spec:
  targetRefs:
    - { group: gateway.networking.k8s.io, kind: HTTPRoute, name: admitd-agent-api }
    - { group: gateway.networking.k8s.io, kind: HTTPRoute, name: admitd-relay }
  timeout:
    tcp: { connectTimeout: 500ms }
    http: { requestTimeout: 0s, connectionIdleTimeout: 60s }
  circuitBreaker: { maxConnections: 1000000, maxPendingRequests: 1000000, maxParallelRequests: 1000000 }
  retry: { numRetries: 3, retryOn: { triggers: [connect-failure, refused-stream] } }
  healthCheck:
    panicThreshold: 1
    active: { type: HTTP, http: { path: /readyz }, interval: 1s, timeout: 2s, unhealthyThreshold: 2 }
