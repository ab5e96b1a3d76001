"""What the ingestion loops share."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import structlog

from omnispool.errors import Outage, TransientFault
from omnispool.ingestions.spec import IngestionSpec
from omnispool.jobs.admission import admit
from omnispool.jobs.tasks import decide_task
from omnispool.jobs.validation import parse_model
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JOB_SCHEME, JobOptions, JobSpec, StoredInput
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.ingestions.items import ingestions_with_work
from omnispool.store.workers import hosted_models

log = structlog.get_logger()

_LONGEST_PAUSE_SECONDS = 60


class IngestionContext:
    """Holds the connections and the catalogue that the ingestion loops use."""

    def __init__(self, database: Database, objects: ObjectStore, settings: Settings) -> None:
        self.database, self.objects, self.settings = database, objects, settings
        self.catalogue = load_catalogue(settings.catalogue)
        self.s3_calls = ThreadPoolExecutor(16, "s3")
        self._postponed: dict[tuple[object, str], tuple[float, float]] = {}

    def run_step(self, step: Callable[..., bool], spec: IngestionSpec, *arguments: Any) -> bool:
        """Runs a step for one ingestion, and says whether it has more. No fault holds up another.

        While its store is away, the step is tried ever less often, and its work stays as it is.
        """
        which, started = (step, spec.id), time.monotonic()
        due_at, pause = self._postponed.get(which, (0, 0))
        if started < due_at:
            return False
        try:
            more = step(self, spec, *arguments)
        except Outage:
            raise
        except TransientFault as fault:
            # Never less than the failure took, so that timeouts leave the loop time for others.
            pause = max(
                min(2 * pause or 1, _LONGEST_PAUSE_SECONDS), 2 * (time.monotonic() - started)
            )
            self._postponed[which] = (time.monotonic() + pause, pause)
            log.warning(
                "an ingestion waits for its store", ingestion_id=spec.id, error=fault.message
            )
            return False
        except Exception:
            log.exception("an ingestion's step failed", ingestion_id=spec.id)
            return False
        self._postponed.pop(which, None)
        return more

    def deployed_models(self) -> list[str]:
        """Returns the deployment's models, in order of preference as a task's default."""
        return self.settings.models or hosted_models(self.database)

    def job_spec_for(
        self, spec: IngestionSpec, uri: str, row_fields: str | None, deployed: list[str]
    ) -> JobSpec:
        """Returns the job for one object, or raises a Refusal as the API would."""
        fields, own = spec.job_fields(row_fields), json.loads(row_fields or "{}")
        fields["task"] = decide_task(own, default=fields["task"])
        # The ingestion's model was chosen for its own task, and may not suit a row's, or its input.
        if "model" not in own and (entry := self.catalogue.get(fields["model"])):
            suits_input = entry.reads_transcripts == uri.startswith(JOB_SCHEME)
            if fields["task"] not in entry.tasks or not suits_input:
                del fields["model"]
        options = parse_model(JobOptions, fields)
        inputs = [StoredInput(uri=uri)]
        return admit(options, inputs, deployed, self.catalogue, self.settings, spec.rights)


def canonical_fields(row: dict[str, Any]) -> str | None:
    """Returns a manifest row's fields as JSON that is the same however the row was written."""
    if not row:
        return None
    fields = parse_model(JobOptions, row).model_dump(exclude_unset=True)
    return json.dumps(fields) if fields else None


def for_each_ingestion(
    context: IngestionContext,
    step: Callable[[IngestionContext, IngestionSpec], bool],
    only: str | None = None,
) -> bool:
    """Runs `step` for each ingestion, or those with the status `only`. Says if any has more."""
    more = False
    for spec, status in ingestions_with_work(context.database):
        more |= only in (None, status) and context.run_step(step, spec)
    return more
