"""The scheduler's metrics."""

from prometheus_client import Counter, Gauge

LOOP_SUCCEEDED_AT = Gauge(
    "omnispool_scheduler_loop_succeeded_timestamp_seconds",
    "When a loop last ran through.",
    ["loop"],
)
LOOP_ERRORS = Counter("omnispool_scheduler_loop_errors", "Outages and faults in a loop.", ["loop"])
REPUBLISHED = Counter(
    "omnispool_jobs_republished", "Messages that the scheduler sent to wake workers."
)
WEBHOOKS = Counter("omnispool_webhook_attempts", "Attempts to deliver a webhook.", ["outcome"])
