apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: admitd
spec:
  gatewayClassName: eg
  infrastructure:
    parametersRef: { group: gateway.envoyproxy.io, kind: EnvoyProxy, name: admitd }
  listeners:
    - { name: http, protocol: HTTP, port: 8080 }
    # Where the relay sends keyed writes back, to be decided.
    - { name: relay-return, protocol: HTTP, port: 9005 }
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: admitd
spec:
  provider:
    type: Kubernetes
    kubernetes:
      envoyDeployment:
        replicas: 2
        container: { image: "envoyproxy/envoy:distroless-v1.40.0" }
      envoyPDB: { maxUnavailable: 1 }
      # The name is the one in ADMITD_RELAY_RETURN.
      envoyService: { name: admitd-gateway, type: ClusterIP }
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: admitd
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: Gateway, name: admitd }]
  # Envoy must be able to hold the policy's largest max_request. The defaults are 32 KiB, and 64 KiB over HTTP/2.
  connection: { bufferLimit: 8Mi }
  http2: { initialStreamWindowSize: 8Mi }
  # admitd refuses the paths that have two readings, and gives its reason.
  path: { escapedSlashesAction: KeepUnchanged, disableMergeSlashes: true }
  # admitd removes look-alikes of its own headers, such as Admission_Workload.
  headers: { withUnderscoresAction: Allow }
  timeout:
    http: { streamIdleTimeout: 1h }
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: origins
spec:
  targetRefs: [{ group: gateway.networking.k8s.io, kind: Gateway, name: admitd }]
  # No retries: after a second attempt, nothing proves that a keyed write did not run.
  timeout:
    # The default of 15 s covers the whole response, and would end downloads and event streams.
    http: { requestTimeout: 0s, connectionIdleTimeout: 4s }
  circuitBreaker: { maxConnections: 1000000, maxPendingRequests: 1000000, maxParallelRequests: 1000000 }
