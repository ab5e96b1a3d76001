"""The finishers: functions that change a result in place after its task has run.

They run on a job process's event loop, within the job's deadline and with its inputs still open.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from omnispool.schemas.results import Notice, Result
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.clips.cutting import cut_clips
from omnispool_worker.pipeline.redaction.apply import redact

_MAX_WARNINGS_OF_A_KIND = 20


async def record_model(attempt: Attempt, result: Result) -> None:
    # A transcript already names the model that transcribed its audio, which may not be this one.
    if not result.model:
        result.model, result.revision = attempt.entry.name, attempt.family.model.revision


async def abridge_warnings(_attempt: Attempt, result: Result) -> None:
    result.warnings = abridged(result.warnings)


def abridged(warnings: list[Notice]) -> list[Notice]:
    """Keeps the first warnings of each code, and replaces the rest with one that counts them."""
    seen: Counter[str] = Counter()
    kept, left_out = [], defaultdict(list)
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MAX_WARNINGS_OF_A_KIND:
            kept.append(warning)
        else:
            left_out[warning.code].append(warning)
    for code, rest in left_out.items():
        times = [
            time for warning in rest for time in (warning.start, warning.end) if time is not None
        ]
        message = f"And {len(rest)} more of this kind."
        start, end = min(times, default=None), max(times, default=None)
        kept.append(Notice(code=code, message=message, start=start, end=end))
    return kept


FINISHERS: list[Callable[[Attempt, Result], Awaitable[None]]] = [
    record_model,
    redact,
    cut_clips,
    abridge_warnings,  # last, since any finisher may add warnings
]
