apiVersion: apps/v1
kind: Deployment
metadata:
  name: admitd
spec:
  # The autoscaler owns `replicas`.
  selector: { matchLabels: { app.kubernetes.io/name: admitd } }
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 50% } }
  template:
    metadata:
      labels: { app.kubernetes.io/name: admitd }
    spec:
      # It has no role. Its token fetches the cluster's public keys, for an issuer of kind kubernetes.
      serviceAccountName: admitd
      # Otherwise a Service named admitd-something would set ADMITD_ variables.
      enableServiceLinks: false
      # preStop, the drain's delay and its time-out, and room to write the last events.
      terminationGracePeriodSeconds: 95
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: admitd } }
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: admitd } }
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: admitd
          image: admitd
          args: [serve]
          envFrom:
            - configMapRef: { name: admitd-settings }
          env:
            - name: ADMITD_REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: admitd, key: redis-password } }
            - name: ADMITD_OPERATOR_TOKEN
              valueFrom: { secretKeyRef: { name: admitd, key: operator-token } }
          ports:
            - { name: grpc, containerPort: 9001 }
            - { name: agent, containerPort: 9002 }
            - { name: relay, containerPort: 9004 }
            - { name: metrics, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 1
            failureThreshold: 60
          # Neither depends on Redis, and both are patient: a replica that is killed takes its open requests with it.
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Cluster DNS may repeat an answer for 30 s, and until then Envoy may not know of this pod's successor.
            preStop: { sleep: { seconds: 32 } }
          resources:
            # No CPU limit: throttling would stall every request that the replica is deciding.
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders, because a subPath mount never receives updates.
          volumeMounts:
            - { name: policy, mountPath: /etc/admitd, readOnly: true }
            - { name: keys, mountPath: /var/lib/admitd, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: admitd-policy }
        - name: keys
          secret:
            secretName: admitd
            defaultMode: 288 # 0440
            items: [{ key: signing-keys.json, path: signing-keys.json }]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: admitd
---
# Headless, so that Envoy knows each replica, checks its health and balances calls, not connections.
apiVersion: v1
kind: Service
metadata:
  name: admitd
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: admitd }
  ports:
    - { name: grpc, port: 9001, appProtocol: grpc }
    - { name: agent, port: 9002, appProtocol: http }
    - { name: relay, port: 9004, appProtocol: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: admitd
spec:
  selector: { matchLabels: { app.kubernetes.io/name: admitd } }
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: admitd
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: admitd }
  minReplicas: 3
  maxReplicas: 12
  # A replica is one thread. At half a core it has room for a burst, or for a lost neighbour's share.
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: AverageValue, averageValue: 500m } }
  behavior:
    # A replica that leaves cuts the streams that outlast its drain, so they leave slowly.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
