"""What an ingestion needs of its scheduler. `omnispool.jobs.requirements` explains the names."""

from omnispool.formats.table import FORMATS
from omnispool.jobs.requirements import (
    FIRST_RELEASE_OF_JOBS,
    features_known,
    features_used,
)
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobOptions

# This set never changes.
_FIRST_RELEASE = {
    "source", "manifest", "include", "exclude", "job", "output", "watch", "dry_run", "webhook_url",
    "formats", "formats=json", "formats=txt", "formats=srt", "formats=vtt",
    *(f"job.{name}" for name in FIRST_RELEASE_OF_JOBS),
}  # fmt: skip

# These two come from no request: it is one of OpenAI's batches, or its key has rights of its own.
IS_A_BATCH, HAS_RIGHTS = "is_a_batch", "has_rights"
_FORMATS = [f"extra_formats={name}" for name in FORMATS]
SUPPORTED_FOR_INGESTIONS = sorted(
    {*features_known(IngestionRequest), *_FORMATS, IS_A_BATCH, HAS_RIGHTS} - _FIRST_RELEASE
)


def ingestion_requirements(request: IngestionRequest) -> list[str]:
    """Returns what a scheduler must support to list, feed and collect this ingestion."""
    needed = set(features_used(request))
    needed.update(f"extra_formats={name}" for name in request.extra_formats)
    if request.manifest:
        # Any row may name any option, and an older scheduler would take its column for metadata.
        needed.update(features_known(JobOptions, "job."))
    return sorted(needed - _FIRST_RELEASE)
