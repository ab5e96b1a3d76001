# promtool test rules alerts_test.yml
# Each series is healthy for half an hour and then is not: the alert must be quiet, then fire.
rule_files:
- alerts.yml
tests:
- interval: 1m
  input_series:
  - series: up{job="omnispool-api"}
    values: 1+0x30 0+0x30
  alert_rule_test:
  - alertname: OmnispoolApiDown
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolApiDown
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: critical
      exp_annotations:
        summary: No API answers.
        runbook: docs/monitoring.md#omnispoolapidown
- interval: 1m
  input_series:
  - series: omnispool_postgres_up
    values: 1+0x30 0+0x30
  alert_rule_test:
  - alertname: OmnispoolPostgresDown
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolPostgresDown
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: critical
      exp_annotations:
        summary: The API cannot reach Postgres.
        runbook: docs/monitoring.md#omnispoolpostgresdown
- interval: 1m
  input_series:
  - series: omnispool_scheduler_loop_succeeded_timestamp_seconds{loop="republish"}
    values: 0+60x30 1800+0x30
  alert_rule_test:
  - alertname: OmnispoolSchedulerStalled
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolSchedulerStalled
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: critical
      exp_annotations:
        summary: No scheduler is publishing jobs.
        runbook: docs/monitoring.md#omnispoolschedulerstalled
- interval: 1m
  input_series:
  - series: omnispool_backlog_jobs{model="m"}
    values: 5+0x60
  - series: omnispool_workers_ready{model="m"}
    values: 1+0x30 0+0x30
  alert_rule_test:
  - alertname: OmnispoolNoWorker
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolNoWorker
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: critical
        model: m
      exp_annotations:
        summary: Jobs wait for a model that no worker hosts.
        runbook: docs/monitoring.md#omnispoolnoworker
- interval: 1m
  input_series:
  - series: omnispool_oldest_wait_seconds{model="m"}
    values: 900+0x60
  - series: omnispool_worker_slots{model="m"}
    values: 32+0x60
  - series: omnispool_worker_slots_in_use{model="m"}
    values: 32+0x30 0+0x30
  alert_rule_test:
  - alertname: OmnispoolQueueStuck
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolQueueStuck
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: critical
        model: m
      exp_annotations:
        summary: Jobs wait though slots are free.
        runbook: docs/monitoring.md#omnispoolqueuestuck
- interval: 1m
  input_series:
  - series: omnispool_jobs_ended_total{model="m",status="succeeded"}
    values: 0+20x60
  - series: omnispool_jobs_ended_total{model="m",status="failed"}
    values: 0+1x30 30+20x30
  alert_rule_test:
  - alertname: OmnispoolManyFailures
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolManyFailures
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: warning
        model: m
      exp_annotations:
        summary: More than a fifth of jobs fail.
        runbook: docs/monitoring.md#omnispoolmanyfailures
- interval: 1m
  input_series:
  - series: omnispool_engine_restarts_total{model="m"}
    values: 0+0x30 0+1x30
  alert_rule_test:
  - alertname: OmnispoolEngineRestarting
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolEngineRestarting
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: warning
        model: m
      exp_annotations:
        summary: An engine keeps dying.
        runbook: docs/monitoring.md#omnispoolenginerestarting
- interval: 1m
  input_series:
  - series: omnispool_http_requests_total{status="200"}
    values: 0+100x60
  - series: omnispool_http_requests_total{status="503"}
    values: 0+1x30 30+50x30
  alert_rule_test:
  - alertname: OmnispoolApiErrors
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolApiErrors
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: The API answers with errors.
        runbook: docs/monitoring.md#omnispoolapierrors
- interval: 1m
  input_series:
  - series: omnispool_webhook_attempts_total{outcome="given_up"}
    values: 0+0x30 1+0x30
  alert_rule_test:
  - alertname: OmnispoolWebhooksGivenUp
    eval_time: 29m
    exp_alerts: []
  - alertname: OmnispoolWebhooksGivenUp
    eval_time: 58m
    exp_alerts:
    - exp_labels:
        severity: warning
      exp_annotations:
        summary: Webhooks were given up on.
        runbook: docs/monitoring.md#omnispoolwebhooksgivenup
