# Envoy Gateway 1.9 or later in place of the base's Envoy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [gateway.yaml, routes.yaml, filters.yaml]
configMapGenerator:
  - name: admitd-settings
    namespace: admitd
    behavior: merge
    literals: ["ADMITD_RELAY_RETURN=http://admitd-gateway.envoy-gateway-system:9005"]
patches:
  - patch: "{ $patch: delete, apiVersion: apps/v1, kind: Deployment, metadata: { name: envoy, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: v1, kind: Service, metadata: { name: envoy, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: v1, kind: Service, metadata: { name: envoy-return, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: v1, kind: ConfigMap, metadata: { name: envoy, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: { name: envoy, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: { name: envoy, namespace: admitd } }"
  - target: { kind: NetworkPolicy, name: admitd|origin }
    patch: |
      - op: replace
        path: /spec/ingress/0/from
        value:
          - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: envoy-gateway-system } }
            podSelector:
              matchLabels:
                gateway.envoyproxy.io/owning-gateway-name: admitd
                gateway.envoyproxy.io/owning-gateway-namespace: admitd
