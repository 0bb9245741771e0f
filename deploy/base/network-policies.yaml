# admitd believes what a caller of these three ports says about a client, so only Envoy may call them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: admitd
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: admitd } }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: envoy } }
      ports: [{ port: 9001 }, { port: 9002 }, { port: 9004 }]
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
      ports: [{ port: 9090 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: envoy
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: envoy } }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8080 }]
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: admitd } }
      ports: [{ port: 9005 }]
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
      ports: [{ port: 9902 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: redis } }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: admitd } }
      ports: [{ port: 6379 }]
---
# An agent that could reach the origin directly would need no contract.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: origin
spec:
  podSelector: { matchLabels: { admitd/origin: "true" } }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: envoy } }
