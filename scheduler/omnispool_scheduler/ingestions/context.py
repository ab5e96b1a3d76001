"""What the ingestion loops share."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from omnispool.ingestions.spec import Plan
from omnispool.jobs.admission import admit
from omnispool.jobs.validation import parse_model
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JobOptions, JobSpec, StoredInput
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.workers import hosted_models


class Context:
    def __init__(self, database: Database, objects: ObjectStore, settings: Settings) -> None:
        self.database, self.objects, self.settings = database, objects, settings
        self.catalogue = load_catalogue(settings.catalogue)
        self.s3_calls = ThreadPoolExecutor(16, "s3")

    def deployed_models(self) -> list[str]:
        return self.settings.models or hosted_models(self.database)

    def spec_for(
        self, plan: Plan, uri: str, row_fields: str | None, deployed: list[str]
    ) -> JobSpec:
        fields, own = plan.job_fields(row_fields), json.loads(row_fields or "{}")
        if own.get("prompt") and "task" not in own:
            fields["task"] = "ask"
        # The ingestion's model was chosen for its own task, and may not suit a row's.
        entry = self.catalogue.get(fields["model"])
        if "model" not in own and entry and fields["task"] not in entry.tasks:
            del fields["model"]
        options = parse_model(JobOptions, fields)
        return admit(options, [StoredInput(uri=uri)], deployed, self.catalogue, self.settings)


def canonical_fields(row: dict[str, Any]) -> str | None:
    """A manifest row's fields as JSON that is the same however the row was written."""
    if not row:
        return None
    fields = parse_model(JobOptions, row).model_dump(exclude_unset=True)
    return json.dumps(fields) if fields else None
