# An Istio gateway in place of the base's Envoy. It keeps that Deployment's labels, so the Services, the disruption
# budget and the NetworkPolicies stay as they are.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [gateway.yaml, envoy-filter.yaml]
patches:
  - path: deployment.yaml
  - patch: "{ $patch: delete, apiVersion: v1, kind: ConfigMap, metadata: { name: envoy, namespace: admitd } }"
