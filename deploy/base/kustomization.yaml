apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: admitd
resources:
  - namespace.yaml
  - admitd.yaml
  - envoy.yaml
  - redis.yaml
  - origin.yaml
  - network-policies.yaml
images:
  - { name: admitd, newTag: 0.1.0 }
configMapGenerator:
  # admitd reloads its policy in place, so this name must not change with the content.
  - name: admitd-policy
    files: [config/policy.yaml]
    options: { disableNameSuffixHash: true }
  # These are read once. A change gives a new name, and so a rolling restart.
  - name: admitd-settings
    envs: [config/admitd.env]
  - name: envoy
    files: [config/envoy.yaml]
  - name: redis
    files: [config/redis.conf]
