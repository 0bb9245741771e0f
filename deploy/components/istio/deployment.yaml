apiVersion: apps/v1
kind: Deployment
metadata:
  name: envoy
  namespace: admitd
spec:
  template:
    metadata:
      labels: { sidecar.istio.io/inject: "true", admitd/gateway: istio }
      annotations:
        inject.istio.io/templates: gateway
        proxy.istio.io/config: "terminationDrainDuration: 45s"
    spec:
      automountServiceAccountToken: true
      securityContext: { runAsUser: 1337, runAsGroup: 1337, fsGroup: 1337 }
      volumes: null
      containers:
        - { name: envoy, $patch: delete }
        # Istio's webhook fills in the image, the probes and the volumes.
        - name: istio-proxy
          image: auto
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
