"""The steps that finish a result after its task, in order. Each changes the result in place.

They run on the worker's event loop, within the job's deadline and with its inputs still open.
"""

from collections import Counter
from collections.abc import Awaitable, Callable

from omnispool.schemas.results import Notice, Result
from omnispool_worker.pipeline.attempt import Attempt

_MAX_WARNINGS_OF_A_KIND = 20


async def record_model(attempt: Attempt, result: Result) -> None:
    """Names the model, and the commit of its weights."""
    result.model = attempt.entry.name
    result.revision = attempt.family.model.revision


async def abridge_warnings(_attempt: Attempt, result: Result) -> None:
    """Keeps the first warnings of each code, and counts the rest."""
    seen: Counter[str] = Counter()
    kept = []
    for warning in result.warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MAX_WARNINGS_OF_A_KIND:
            kept.append(warning)
    for code, count in seen.items():
        if count > _MAX_WARNINGS_OF_A_KIND:
            message = f"And {count - _MAX_WARNINGS_OF_A_KIND} more of this kind."
            kept.append(Notice(code=code, message=message))
    result.warnings = kept


FINISHING_STEPS: list[Callable[[Attempt, Result], Awaitable[None]]] = [
    record_model,
    abridge_warnings,  # last, since any step may add warnings
]
