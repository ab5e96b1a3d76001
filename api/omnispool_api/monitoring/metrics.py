"""The API's Prometheus metrics: its own requests, and the backlog read from Postgres."""

import time
from collections.abc import Iterator

from prometheus_client import Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnispool.errors import Outage
from omnispool.runtime.metrics import SECONDS_BUCKETS
from omnispool.store import statistics
from omnispool.store.workers import ready_counts
from omnispool_api.services import Services

REQUESTS = Counter("omnispool_http_requests", "Requests answered.", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "omnispool_http_request_seconds", "Until the reply began.", ["route"], buckets=SECONDS_BUCKETS
)


class CountRequests:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, answered = time.monotonic(), False

        def count(status: int) -> None:
            # Label by route and not by path, so that clients cannot create unlimited series.
            route = getattr(scope.get("route"), "name", "other")
            REQUESTS.labels(route, status).inc()
            REQUEST_SECONDS.labels(route).observe(time.monotonic() - started)

        async def counting(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                count(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, counting)
        except Exception:
            if not answered:
                count(500)
            raise


class _BacklogCollector:
    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        database = self._services.database
        try:
            backlogs, ready = statistics.backlogs(database), ready_counts(database)
            webhooks = statistics.undelivered_webhooks(database)
        except Outage:
            yield GaugeMetricFamily("omnispool_postgres_up", "Whether Postgres answers.", 0)
            return
        yield GaugeMetricFamily("omnispool_postgres_up", "Whether Postgres answers.", 1)
        yield GaugeMetricFamily("omnispool_webhooks_undelivered", "In the outbox.", webhooks)
        # Give every model a series, even at zero, so that an autoscaler can scale up from none.
        of = {model: statistics.Backlog() for model in self._services.catalogue} | backlogs
        gauges: dict[tuple[str, str], dict[str, float]] = {
            ("backlog_jobs", "Waiting, with ingestions' objects."): {m: of[m].queued for m in of},
            ("backlog_steps", "Waiting steps of jobs that are running."): {
                m: of[m].queued_steps for m in of
            },
            ("backlog_media_seconds", "Still to be done, of waiting and running jobs."): {
                m: of[m].pace.media_seconds_left for m in of
            },
            ("running_jobs", "Being worked on."): {m: of[m].running for m in of},
            ("oldest_wait_seconds", "Of the jobs that are due."): {
                m: of[m].oldest_seconds for m in of
            },
            ("workers_ready", "Taking jobs."): {m: ready[m] for m in of},
        }
        for (name, meaning), values in gauges.items():
            gauge = GaugeMetricFamily(f"omnispool_{name}", meaning, labels=["model"])
            for model, value in values.items():
                gauge.add_metric([model], value)
            yield gauge


def exposition(services: Services) -> bytes:
    return generate_latest() + generate_latest(_BacklogCollector(services))
