apiVersion: apps/v1
kind: Deployment
metadata:
  name: envoy
spec:
  replicas: 2
  selector: { matchLabels: { app.kubernetes.io/name: envoy } }
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 50% } }
  template:
    metadata:
      labels: { app.kubernetes.io/name: envoy }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 55
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        runAsGroup: 101
        fsGroup: 101
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: envoy } }
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: envoy } }
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: envoy
          image: envoyproxy/envoy:v1.40.0
          command: [envoy]
          # By default Envoy starts a worker for each of the node's cores.
          args: [--config-path, /etc/envoy/envoy.yaml, --concurrency, "2", --disable-hot-restart, --log-level, warn]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: relay-return, containerPort: 9005 }
            - { name: probes, containerPort: 9902 }
          startupProbe:
            httpGet: { path: /ready, port: probes }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /ready, port: probes }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: { port: probes }
            failureThreshold: 6
          lifecycle:
            # Envoy exits at once on SIGTERM. Failing its health first makes it ask each client to reconnect, while
            # it goes on serving. The image has no curl.
            preStop:
              exec:
                command:
                  - bash
                  - -c
                  - |
                    exec 3<>/dev/tcp/127.0.0.1/9901
                    printf 'POST /healthcheck/fail HTTP/1.1\r\nHost: admin\r\n\r\n' >&3
                    sleep 45
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/envoy, readOnly: true }
      volumes:
        - name: config
          configMap: { name: envoy }
---
# Plain HTTP, so it is not published outside the cluster until you put TLS on it or before it.
apiVersion: v1
kind: Service
metadata:
  name: envoy
spec:
  selector: { app.kubernetes.io/name: envoy }
  ports:
    - { name: http, port: 8080 }
---
# The relay's way back. It is a Service of its own so that publishing the other does not publish it.
apiVersion: v1
kind: Service
metadata:
  name: envoy-return
spec:
  selector: { app.kubernetes.io/name: envoy }
  ports:
    - { name: http, port: 9005 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: envoy
spec:
  selector: { matchLabels: { app.kubernetes.io/name: envoy } }
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
