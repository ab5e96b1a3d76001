"""What the scheduler's ingestion loops share, and how they back off from a failing ingestion."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import structlog

from omnispool.errors import Code, OmnispoolError, Outage, Refusal, TransientFault
from omnispool.ingestions.spec import IngestionSpec
from omnispool.jobs.admission import admit
from omnispool.jobs.tasks import decide_task
from omnispool.jobs.validation import parse_model
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JOB_SCHEME, JobOptions, JobSpec, StoredInput
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.ingestions import stage_failures
from omnispool.store.ingestions.items import ingestions_with_work
from omnispool.store.ingestions.records import NoSuchIngestion
from omnispool.store.workers import deployed_models
from omnispool_scheduler.handovers import Handover

log = structlog.get_logger()

_LONGEST_PAUSE_SECONDS = 60


class IngestionContext:
    def __init__(self, database: Database, objects: ObjectStore, settings: Settings) -> None:
        self.database, self.objects, self.settings = database, objects, settings
        self.catalogue = load_catalogue(settings.catalogue)
        self.s3_calls = ThreadPoolExecutor(16, "s3")
        self.listed_items, self.made_jobs = Handover(), Handover()
        self._due_at: dict[tuple[str, str], float] = {}

    def run_stage(self, stage: Callable[..., bool], spec: IngestionSpec, *arguments: Any) -> bool:
        """Runs one stage for one ingestion, and returns True if the stage has more to do.

        A failure is recorded on the ingestion instead of being raised, so that the loop goes on to
        the other ingestions. The stage is then skipped for this ingestion for a growing pause. The
        function's name identifies the stage in the ingestion's `setbacks` column.
        """
        name, started = stage.__name__.lstrip("_"), time.monotonic()
        if started < self._due_at.get((name, spec.id), 0):
            return False
        with suppress(NoSuchIngestion):
            try:
                more = stage(self, spec, *arguments)
            except NoSuchIngestion:
                raise
            except Exception as error:
                # Pause for at least twice as long as the failure took, so that one ingestion's
                # timeouts cannot take up most of the loop's time.
                pause = max(
                    self.record_failure(name, spec, error), 2 * (time.monotonic() - started)
                )
                self._due_at[name, spec.id] = time.monotonic() + pause
                return False
            if self._due_at.pop((name, spec.id), None) or name in spec.failing_stages:
                stage_failures.clear(self.database, spec.id, name)
            return more
        return False

    def record_failure(self, stage_name: str, spec: IngestionSpec, error: Exception) -> float:
        """Records on the ingestion why a stage failed, and returns the seconds until its next try.

        Raises Outage if Postgres cannot be reached.
        """
        if isinstance(error, TransientFault | Outage):
            log.warning("an ingestion waits", ingestion_id=spec.id, error=error)
            cause: OmnispoolError = error
        else:
            log.error("an ingestion's stage failed", ingestion_id=spec.id, exc_info=error)
            message = (
                f"A fault in omnispool ({type(error).__name__} in `{stage_name}`); the scheduler's "
                "log has it."
            )
            cause = OmnispoolError(Code.INTERNAL_ERROR, message)
        failures = stage_failures.record(self.database, spec.id, stage_name, cause)
        pause = self.settings.retry_seconds * 2.0 ** min(failures - 1, 20)
        return min(pause, _LONGEST_PAUSE_SECONDS)

    def deployed_models(self) -> list[str]:
        return deployed_models(self.database, self.settings)

    def job_spec_for(
        self, spec: IngestionSpec, uri: str, row_fields: str | None, deployed: list[str]
    ) -> JobSpec:
        """Returns the job for one object, or raises a Refusal as the API would."""
        fields, own = spec.job_fields(row_fields), json.loads(row_fields or "{}")
        fields["task"] = decide_task(own, default=fields["task"])
        inherits_model, model = "model" not in own, fields["model"]
        if inherits_model and spec.model_was_named is False:
            del fields["model"]
            # Admission picks the first suitable model in `deployed`. Put the ingestion's default
            # model first if it is deployed and the row sets no task or language. Otherwise add it
            # at the end if it is missing, so that the job waits for it if no other model suits.
            keeps = model in deployed and own.keys().isdisjoint(("task", "language", "languages"))
            deployed = list(dict.fromkeys([model, *deployed] if keeps else [*deployed, model]))
        elif inherits_model and (entry := self.catalogue.get(model)):
            # The ingestion's model was chosen for the ingestion's task. If it does not suit this
            # row's task or input, drop it, so that `admit` chooses another.
            suits_input = entry.reads_transcripts == uri.startswith(JOB_SCHEME)
            if fields["task"] not in entry.tasks or not suits_input or entry.embeds:
                del fields["model"]
        options = parse_model(JobOptions, fields)
        inputs = [StoredInput(uri=uri)]
        job = admit(options, inputs, deployed, self.catalogue, self.settings, spec.rights)
        if inherits_model and job.model_was_named:
            job.model_was_named = spec.model_was_named  # None if an older release stored the spec
        if spec.request.clips:
            if job.task != "transcribe" or not job.words:
                message = "`clips` are cut between words, so they need `transcribe` with `words`."
                raise Refusal(Code.INVALID_REQUEST, message, param="clips")
            job.clips = spec.request.clips
        return job


def canonical_fields(row: dict[str, Any]) -> str | None:
    """Returns a manifest row's fields as JSON that is the same however the row was written."""
    if not row:
        return None
    fields = parse_model(JobOptions, row).model_dump(exclude_unset=True)
    return json.dumps(fields) if fields else None


def for_each_ingestion(
    context: IngestionContext,
    stage: Callable[[IngestionContext, IngestionSpec], bool],
    only: str | None = None,
) -> bool:
    """Runs `stage` for each ingestion that has work, or just for those with the status `only`.

    Returns True if the stage has more to do for any of them.
    """
    more = False
    for spec, status in ingestions_with_work(context.database):
        more |= only in (None, status) and context.run_stage(stage, spec)
    return more
