"""What a request needs of the release that works on it, so that an older one leaves it alone.

A requirement is the name of a field that the first release lacked, such as `words`, or of a field
with one of its choices, such as `redact=name`. Both what a request needs and what this release
supports follow from the schemas, so a new option needs no entry here.
"""

from collections.abc import Iterator

from pydantic import BaseModel

from omnispool.jobs.options import FIRST_RELEASE_OPTIONS, choices_of, member_types
from omnispool.schemas.requests import JobOptions, JobSpec

# This set never changes. Every release supports these, so they are not recorded.
FIRST_RELEASE_OF_JOBS = FIRST_RELEASE_OPTIONS | {
    "inputs", "inputs.uri", "inputs.filename",
    "task=transcribe", "task=translate", "task=ask",
    "channels=mix", "channels=split",
    "priority=high", "priority=normal", "priority=low",
}  # fmt: skip


def features_used(request: BaseModel, prefix: str = "") -> Iterator[str]:
    """Yields each field that differs from its default, with its choices and its own fields."""
    for name, field in type(request).model_fields.items():
        value = getattr(request, name)
        if value == field.get_default(call_default_factory=True):
            continue
        yield prefix + name
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, BaseModel):
                yield from features_used(item, f"{prefix}{name}.")
            elif item in choices_of(field.annotation):
                yield f"{prefix}{name}={item}"


def features_known(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yields everything that `features_used` could yield for a request of this type."""
    for name, field in model.model_fields.items():
        yield prefix + name
        for choice in choices_of(field.annotation):
            yield f"{prefix}{name}={choice}"
        for member in member_types(field.annotation):
            if isinstance(member, type) and issubclass(member, BaseModel):
                yield from features_known(member, f"{prefix}{name}.")


# These two come from no request. A worker gives them to a job that it splits, and to its steps.
HAS_STEPS, IS_A_STEP = "has_steps", "is_a_step"
SUPPORTED_FOR_JOBS = sorted(
    {*features_known(JobSpec), HAS_STEPS, IS_A_STEP} - FIRST_RELEASE_OF_JOBS
)


def job_requirements(options: JobOptions) -> list[str]:
    """Returns what a worker must support to run this job."""
    return sorted(set(features_used(options)) - FIRST_RELEASE_OF_JOBS)
