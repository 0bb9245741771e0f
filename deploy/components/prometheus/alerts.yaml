# `spec` is also a rule file for a Prometheus without the operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: admitd
spec:
  groups:
    - name: admitd
      rules:
        - alert: AdmitdDown
          expr: absent(up{job="admitd"} == 1)
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: No admitd replica answers, so every enforced route gives 503.
            runbook: docs/operations.md#admitddown
        - alert: AdmitdRedisUnusable
          expr: max by (namespace) (admitd_redis_unusable_primaries) > 0
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: A replica cannot use a Redis primary, and refuses its tenants.
            runbook: docs/operations.md#admitdredisunusable
        - alert: AdmitdUnavailable
          expr: |
            sum by (namespace) (rate(admitd_decisions_total{reason="unavailable"}[5m]))
              / sum by (namespace) (rate(admitd_decisions_total[5m])) > 0.01
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: Over 1% of requests could not be decided.
            runbook: docs/operations.md#admitdunavailable
        - alert: AdmitdChecksFailing
          expr: |
            sum by (namespace) (rate(envoy_http_ext_authz_error{job="admitd-envoy"}[5m]))
              / sum by (namespace) (rate(envoy_http_downstream_rq_total{job="admitd-envoy", envoy_http_conn_manager_prefix="edge"}[5m]))
              > 0.01
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: Over 1% of Envoy's Checks were shed, timed out or found no replica.
            runbook: docs/operations.md#admitdchecksfailing
        - alert: AdmitdRedisFilling
          expr: max by (namespace) (admitd_redis_memory_ratio) > 0.8
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Redis is over 80% full. When it is full, nothing is admitted.
            runbook: docs/operations.md#admitdredisfilling
        - alert: AdmitdRedisSlow
          expr: histogram_quantile(0.99, sum by (namespace, le) (rate(admitd_redis_duration_seconds_bucket[5m]))) > 0.1
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: One Redis call in a hundred takes over 100 ms.
            runbook: docs/operations.md#admitdredisslow
        - alert: AdmitdRedisUnreplicated
          expr: sum by (namespace) (increase(admitd_redis_unreplicated_total[5m])) > 0
          labels: { severity: warning }
          annotations:
            summary: Too few Redis replicas confirm writes, so keyed writes and revocations get 503.
            runbook: docs/operations.md#admitdredisunreplicated
        - alert: AdmitdSaturated
          expr: avg by (namespace) (rate(process_cpu_seconds_total{job="admitd"}[5m])) > 0.8
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The replicas are nearly out of CPU.
            runbook: docs/operations.md#admitdsaturated
        - alert: AdmitdPolicyStale
          expr: max by (namespace) (admitd_policy_stale) > 0
          for: 2m
          labels: { severity: warning }
          annotations:
            summary: The policy file was refused. A replica that restarts now may not come back.
            runbook: docs/operations.md#admitdpolicystale
        - alert: AdmitdEventsDropped
          expr: sum by (namespace) (increase(admitd_events_dropped_total[5m])) > 0
          labels: { severity: warning }
          annotations:
            summary: Events were lost because their output was blocked.
            runbook: docs/operations.md#admitdeventsdropped
        - alert: AdmitdOutcomesUnknown
          expr: sum by (namespace) (increase(admitd_changes_total{event="idempotency_unknown"}[15m])) > 0
          labels: { severity: warning }
          annotations:
            summary: Nobody knows whether some keyed writes ran.
            runbook: docs/operations.md#admitdoutcomesunknown
        - alert: AdmitdStoredAnswersFilling
          expr: max by (namespace, pool) (admitd_idempotency_stored_ratio) > 0.9
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Kept answers are near their cap, past which new keyed writes get 429.
            runbook: docs/operations.md#admitdstoredanswersfilling
        - alert: AdmitdWebhookFailing
          expr: |
            sum by (namespace) (rate(admitd_webhook_deliveries_total{outcome="failed"}[10m])) > 0
              unless sum by (namespace) (rate(admitd_webhook_deliveries_total{outcome="delivered"}[10m])) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Approvers are not being told of contracts that wait for them.
            runbook: docs/operations.md#admitdwebhookfailing
