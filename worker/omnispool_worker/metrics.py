"""A worker's Prometheus metrics, and the timing of a job's stages."""

import time
from collections import Counter as Tally
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

from opentelemetry.trace import Span, get_current_span
from prometheus_client import Counter, Gauge, Histogram

from omnispool.runtime.metrics import JOBS_ENDED, SECONDS_BUCKETS
from omnispool.runtime.tracing import child_span
from omnispool.schemas.results import QuestionAnswer, Usage

STAGE_SECONDS = Histogram(
    "omnispool_stage_seconds",
    "A job's time in each stage.",
    ["model", "stage"],
    buckets=SECONDS_BUCKETS,
)
AUDIO_SECONDS = Counter("omnispool_audio_seconds", "Media of jobs that succeeded.", ["model"])
TOKENS = Counter("omnispool_tokens", "Tokens of jobs that succeeded.", ["model", "kind"])
ENGINE_RESTARTS = Counter("omnispool_engine_restarts", "Engines that died or hung.", ["model"])
ENGINE_BUSY_SECONDS = Counter(
    "omnispool_engine_busy_seconds", "Time in which the engine had a request.", ["model"]
)
ENGINE_FULL_SECONDS = Counter(
    "omnispool_engine_full_seconds", "Time, weighted by how full the engine's batch was.", ["model"]
)
SLOTS = Gauge("omnispool_worker_slots", "Jobs that this worker may hold.", ["model"])
SLOTS_IN_USE = Gauge(
    "omnispool_worker_slots_in_use", "Jobs that it holds, downloads aside.", ["model"]
)


class StageClock:
    """Measures the wall time that a job spends in each stage.

    A job runs many tasks at once. A stage's clock runs while any of them is in it, so stages
    overlap.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._inside: Tally[str] = Tally()
        self._latest: str | None = None
        self._since: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._latest = name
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

    def note_stage_on(self, error: Exception) -> None:
        """Marks the error with the stage that the job entered last, for `stage_of`."""
        vars(error)["stage"] = self._latest  # an exception's __dict__ survives pickling


def stage_of(error: Exception) -> str | None:
    """Returns the stage that the job had reached when the error was raised, if noted."""
    return vars(error).get("stage")


job_clock: ContextVar[StageClock] = ContextVar("job_clock")


def stage(name: str) -> AbstractContextManager[None]:
    """Times and traces a block as the named stage of the current job."""
    clock, attempt = job_clock.get(None) or StageClock(), get_current_span()
    return _timed(clock, name, attempt)


@contextmanager
def _timed(clock: StageClock, name: str, attempt: Span) -> Iterator[None]:
    # Create a span only inside a job's trace. Elsewhere, as in a start-up self-test, each stage
    # would start a trace of its own.
    is_traced = attempt.get_span_context().is_valid
    with (
        clock.stage(name),
        child_span(name, attempt) if is_traced else nullcontext(),
    ):
        yield


@dataclass(frozen=True)
class Success:
    """A successful job's figures, which a job process sends to the main one for its metrics."""

    model: str
    media_seconds: float
    usage: Usage
    seconds_by_stage: dict[str, float]
    answers: list[QuestionAnswer]

    def record(self) -> None:
        JOBS_ENDED.labels(self.model, "succeeded", "").inc()
        for name, seconds in self.seconds_by_stage.items():
            STAGE_SECONDS.labels(self.model, name).observe(seconds)
        AUDIO_SECONDS.labels(self.model).inc(self.media_seconds)
        by_text_models = [(answer.model, answer.usage) for answer in self.answers]
        for model, usage in [(self.model, self.usage), *by_text_models]:
            TOKENS.labels(model, "prompt").inc(usage.prompt_tokens)
            TOKENS.labels(model, "completion").inc(usage.completion_tokens)
