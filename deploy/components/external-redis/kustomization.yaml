# A Redis of your own in place of the base's. Its password is the Secret's redis-password.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: admitd-settings
    namespace: admitd
    behavior: merge
    literals: ["ADMITD_REDIS=rediss://admitd@redis.example.com:6379"]
patches:
  - patch: "{ $patch: delete, apiVersion: apps/v1, kind: StatefulSet, metadata: { name: redis, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: v1, kind: Service, metadata: { name: redis, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: v1, kind: ConfigMap, metadata: { name: redis, namespace: admitd } }"
  - patch: "{ $patch: delete, apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: { name: redis, namespace: admitd } }"
