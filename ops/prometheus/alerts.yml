groups:
- name: omnispool
  rules:
  - alert: OmnispoolApiDown
    expr: absent(up{job="omnispool-api"} == 1)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No API answers.
      runbook: docs/monitoring.md#omnispoolapidown
  - alert: OmnispoolPostgresDown
    expr: max(omnispool_postgres_up) == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: The API cannot reach Postgres.
      runbook: docs/monitoring.md#omnispoolpostgresdown
  - alert: OmnispoolSchedulerStalled
    expr: absent(time() - omnispool_scheduler_loop_succeeded_timestamp_seconds{loop="republish"} <
      120)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No scheduler is publishing jobs.
      runbook: docs/monitoring.md#omnispoolschedulerstalled
  - alert: OmnispoolNoWorker
    expr: (max by (model) (omnispool_backlog_jobs) > 0 or max by (model) (omnispool_backlog_steps) > 0)
      and max by (model) (omnispool_workers_ready) == 0
    for: 20m
    labels:
      severity: critical
    annotations:
      summary: Jobs wait for a model that no worker hosts.
      runbook: docs/monitoring.md#omnispoolnoworker
  - alert: OmnispoolQueueStuck
    expr: max by (model) (omnispool_oldest_wait_seconds) > 300 and sum by (model) (omnispool_worker_slots_in_use)
      < 0.5 * sum by (model) (omnispool_worker_slots)
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: Jobs wait though slots are free.
      runbook: docs/monitoring.md#omnispoolqueuestuck
  - alert: OmnispoolManyFailures
    expr: sum by (model) (rate(omnispool_jobs_ended_total{status="failed"}[10m])) > 0.2 * sum by (model)
      (rate(omnispool_jobs_ended_total[10m]))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: More than a fifth of jobs fail.
      runbook: docs/monitoring.md#omnispoolmanyfailures
  - alert: OmnispoolEngineRestarting
    expr: sum by (model) (increase(omnispool_engine_restarts_total[1h])) > 3.5
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: An engine keeps dying.
      runbook: docs/monitoring.md#omnispoolenginerestarting
  - alert: OmnispoolApiErrors
    expr: sum(rate(omnispool_http_requests_total{status=~"5.."}[5m])) > 0.05 * sum(rate(omnispool_http_requests_total[5m]))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The API answers with errors.
      runbook: docs/monitoring.md#omnispoolapierrors
  - alert: OmnispoolWebhooksGivenUp
    expr: sum(increase(omnispool_webhook_attempts_total{outcome="given_up"}[1h])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: Webhooks were given up on.
      runbook: docs/monitoring.md#omnispoolwebhooksgivenup
