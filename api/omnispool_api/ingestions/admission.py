"""Validating a request for an ingestion, and filling in its defaults."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

from omnispool.datasets.files import SHARD_ENDINGS
from omnispool.errors import Code, Refusal
from omnispool.formats.table import check_format_suits
from omnispool.jobs.tasks import decide_task
from omnispool.models.catalogue import Catalogue
from omnispool.net.addresses import check_url
from omnispool.schemas.ingestions import TABLE_FORMAT, IngestionRequest
from omnispool.schemas.requests import JOB_SCHEME, JobOptions, StoredInput
from omnispool.settings import is_directory_bucket
from omnispool.storage.uris import S3Uri, check_s3_output, check_s3_source
from omnispool.store.keys import ApiKey
from omnispool_api.services import Services


def _check_prefix(text: str, param: str, check: Callable[[str], None]) -> str:
    """Validates an S3 prefix with `check`, and returns it.

    If the prefix is allowed only with a trailing slash, the slash is added.
    """
    if not text.startswith("s3://"):
        advice = "For a local folder, use: omnispool ingest FOLDER"
        raise Refusal(
            Code.INVALID_URI, f"`{param}` should be s3://bucket/prefix/. {advice}", param=param
        )
    text = str(S3Uri.parse(text))
    try:
        check(text)
    except Refusal as refusal:
        if text.endswith("/") or refusal.code != Code.SOURCE_NOT_ALLOWED:
            raise
        return _check_prefix(f"{text}/", param, check)
    return text


def _is_for_a_text_model(options: JobOptions, deployed: list[str], catalogue: Catalogue) -> bool:
    """Says whether this is an `ask` job and every model that could run it reads transcripts.

    The inputs must then be earlier jobs, and not media files.
    """
    if decide_task(dict(options)) != "ask":
        return False
    names = [options.model] if options.model else deployed
    able = [
        catalogue[name] for name in names if name in catalogue and "ask" in catalogue[name].tasks
    ]
    return bool(able) and all(entry.reads_transcripts for entry in able)


def _check_dataset_fields(request: IngestionRequest) -> None:
    def refuse(param: str, message: str) -> NoReturn:
        raise Refusal(Code.INVALID_REQUEST, message, param=param)

    for name in ("columns", "templates"):
        if getattr(request, name) and not request.manifest:
            refuse(name, f"`{name}` is for the rows of a `manifest`.")
    for name in ("sample", "clips"):
        if getattr(request, name) and request.watch:
            refuse(name, f"`{name}` needs an end, which a `watch` never has.")
    if TABLE_FORMAT in request.formats and request.watch:
        refuse("formats", "Parquet is written at the end, which a `watch` never has. Export it.")
    if request.clips is None:
        return
    if not request.output:
        refuse("clips", "`clips` are written under an `output` in S3. Give one.")
    if request.clips.min_seconds > request.clips.max_seconds:
        refuse("clips", "In `clips`, `min_seconds` must not be above `max_seconds`.")
    if decide_task(dict(request.job)) != "transcribe" or request.job.words is False:
        refuse("clips", "`clips` are cut between words, so they need `transcribe` with `words`.")


async def admit_ingestion(
    services: Services, request: IngestionRequest, key: ApiKey
) -> IngestionRequest:
    """Checks the request, and decides its defaults so that they stay the same while it runs."""
    settings, request = services.settings, request.model_copy()
    if (request.source is None) == (request.manifest is None):
        raise Refusal(Code.INVALID_REQUEST, "Give either `source` or `manifest`.", param="source")
    if request.watch and (request.manifest or request.dry_run):
        raise Refusal(
            Code.INVALID_REQUEST, "`watch` needs a `source`, and no `dry_run`.", param="watch"
        )
    if request.listing_interval is not None and not request.watch:
        message = "`listing_interval` is for a `watch`."
        raise Refusal(Code.INVALID_REQUEST, message, param="listing_interval")
    _check_dataset_fields(request)
    check_readable = partial(check_s3_source, settings=settings, owner=key.owner, rights=key.rights)
    if request.source is not None:
        if is_directory_bucket(S3Uri.parse(request.source).bucket):
            message = (
                "A directory bucket cannot be listed in order. Name its objects in a `manifest`."
            )
            raise Refusal(Code.INVALID_URI, message, param="source")
        check = partial(check_readable, param="source", is_prefix=True)
        request.source = _check_prefix(request.source, "source", check)
    elif request.manifest and request.manifest.startswith("s3://"):
        check_readable(request.manifest, param="manifest", is_prefix=request.manifest.endswith("/"))
    else:
        raise Refusal(Code.INVALID_URI, "`manifest` should be s3://bucket/key.", param="manifest")
    if request.output is not None:
        folder = request.output.removesuffix("/") + "/"
        request.output = _check_prefix(
            folder, "output", partial(check_s3_output, settings=settings, rights=key.rights)
        )
    if request.webhook_url is not None:
        check_url(request.webhook_url, settings.allowed_networks, "webhook_url")

    options = request.job
    if "priority" not in options.model_fields_set:
        options = options.model_copy(update={"priority": "low"})
    if request.clips:
        options = options.model_copy(update={"words": True})
    # A manifest's rows may each have their own prompt, so validate with a placeholder.
    rows_ask = (
        request.manifest is not None
        and not (options.prompt or options.messages)
        and (options.task == "ask" or options.json_schema)
    )
    checked = options.model_copy(update={"prompt": "?"}) if rows_ask else options
    deployed = await services.deployed_models()
    is_of_jobs = request.manifest and _is_for_a_text_model(checked, deployed, services.catalogue)
    inputs = [StoredInput(uri=JOB_SCHEME if is_of_jobs else "s3://")]
    spec = await services.admit(checked, inputs, key)
    decided = spec.model_dump(include={"task", "model", "language", "redact", "questions"})
    request.job = JobOptions.model_validate(options.model_dump() | decided)
    # Default to table output if the manifest's name suggests a data set with the media inside it.
    # The scheduler chooses the format again once it has read the manifest.
    may_hold_media = (request.manifest or "").lower().endswith((*SHARD_ENDINGS, "/"))
    if may_hold_media and "formats" not in request.model_fields_set:
        request.formats = [TABLE_FORMAT]
    request.formats = list(dict.fromkeys(request.formats))
    for name in request.formats:
        if name != TABLE_FORMAT:
            check_format_suits(name, request.job, "formats")
    if not request.formats:
        raise Refusal(Code.INVALID_REQUEST, "`formats` needs at least one format.", param="formats")
    return request
