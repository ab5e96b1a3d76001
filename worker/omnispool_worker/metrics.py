"""A worker's metrics, and the clock that times a job's stages. vLLM adds its own to these."""

import time
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from prometheus_client import Counter, Gauge, Histogram

from omnispool.runtime.metrics import SECONDS_BUCKETS
from omnispool.schemas.results import Result

STAGE_SECONDS = Histogram(
    "omnispool_stage_seconds",
    "A job's time in each stage.",
    ["model", "stage"],
    buckets=SECONDS_BUCKETS,
)
AUDIO_SECONDS = Counter("omnispool_audio_seconds", "Media of jobs that succeeded.", ["model"])
TOKENS = Counter("omnispool_tokens", "Tokens of jobs that succeeded.", ["model", "kind"])
ENGINE_RESTARTS = Counter("omnispool_engine_restarts", "Engines that died or hung.", ["model"])
SLOTS = Gauge("omnispool_worker_slots", "Jobs that this worker may hold.", ["model"])
SLOTS_IN_USE = Gauge(
    "omnispool_worker_slots_in_use", "Jobs that it holds, downloads aside.", ["model"]
)


class StageClock:
    """Measures how long any of a job's work was in each stage. Stages overlap."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._inside: Tally[str] = Tally()
        self._since: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Counts the block's time toward this stage."""
        if not self._inside[name]:
            self._since[name] = time.monotonic()
        self._inside[name] += 1
        try:
            yield
        finally:
            self._inside[name] -= 1
            if not self._inside[name]:
                self.seconds[name] = (
                    self.seconds.get(name, 0) + time.monotonic() - self._since[name]
                )


job_clock: ContextVar[StageClock] = ContextVar("job_clock")


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Counts the block's time toward this stage of the current job."""
    with (job_clock.get(None) or StageClock()).stage(name):
        yield


def record_success(result: Result, seconds_by_stage: dict[str, float]) -> None:
    """Adds a job that succeeded to the metrics."""
    for name, seconds in seconds_by_stage.items():
        STAGE_SECONDS.labels(result.model, name).observe(seconds)
    AUDIO_SECONDS.labels(result.model).inc(result.duration)
    TOKENS.labels(result.model, "prompt").inc(result.usage.prompt_tokens)
    TOKENS.labels(result.model, "completion").inc(result.usage.completion_tokens)
