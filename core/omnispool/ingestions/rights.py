"""Checking that an API key has the rights to take over an existing ingestion."""

from omnispool.ingestions.spec import IngestionSpec
from omnispool.jobs.rights import check_priority
from omnispool.schemas.keys import KeyRights
from omnispool.settings import Settings
from omnispool.storage.uris import check_s3_output, check_s3_source


def check_may_run(spec: IngestionSpec, rights: KeyRights, settings: Settings) -> None:
    """Refuses unless an API key with these rights could have started this ingestion.

    A manifest's rows and an OpenAI batch's requests are checked later, as their jobs are created.
    """
    if spec.kind == "batch":
        return
    request, param = spec.request, "source" if spec.kind == "prefix" else "manifest"
    uri = str(spec.source_uri)
    check_s3_source(uri, settings, param, owner=spec.owner, rights=rights, is_prefix=True)
    if request.output:
        check_s3_output(request.output, settings, rights)
    check_priority(request.job.priority, rights)
