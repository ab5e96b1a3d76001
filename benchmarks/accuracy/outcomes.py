"""What came of jobs, whether or not they succeeded."""

from collections import Counter

from omnispool.schemas.jobs import Job
from omnispool.schemas.results import Result


def text_of(job: Job) -> str:
    """A failed job has no text, so each of its words counts as an error."""
    return job.result.text if job.result else ""


def _models(result: Result) -> set[str]:
    named = {segment.model or result.model for segment in result.segments}
    return named or {result.model}


def describe(jobs: list[Job]) -> str:
    """Says in how many of the jobs each model, warning and error had a part."""
    counts = Counter[str]()
    for job in jobs:
        if job.result:
            counts.update(sorted(_models(job.result)))
            counts.update({f"warning {warning.code}" for warning in job.result.warnings})
        else:
            counts[f"FAILED with {job.error.code}"] += 1
    requests = sum(job.result.usage.engine_requests for job in jobs if job.result)
    each = ", ".join(name if len(jobs) == 1 else f"{name}: {n}" for name, n in counts.items())
    return f"[{each}; {requests} request(s)]"
