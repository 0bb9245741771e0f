# The alerts and the dashboard select on these two job names.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: admitd
spec:
  selector: { matchLabels: { app.kubernetes.io/name: admitd } }
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: 15s
      relabelings: [{ targetLabel: job, replacement: admitd }]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: envoy
spec:
  selector: { matchLabels: { app.kubernetes.io/name: envoy } }
  podMetricsEndpoints:
    - port: probes
      path: /stats/prometheus
      interval: 15s
      relabelings: [{ targetLabel: job, replacement: admitd-envoy }]
