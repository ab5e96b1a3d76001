"""PATCH /v1/jobs/{id}/result."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from uuid import uuid4

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response

from omnispool.errors import Code, OmnispoolError, Refusal
from omnispool.ids import new_id
from omnispool.jobs.validation import parse_model
from omnispool.runtime.garbage import collection_paused
from omnispool.schemas.corrections import Correction
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import JobSpec, StoredInput
from omnispool.schemas.results import Result, Segment
from omnispool.storage.uris import S3Uri, corrected_audio_prefix
from omnispool.store.jobs.corrections import load_version, stale_version, store_correction
from omnispool.store.keys import ApiKey
from omnispool.transcripts.corrections import correct, make_next_version
from omnispool.transcripts.hiding import LABEL, hide_as_in, hide_in_answers, labels_in
from omnispool_api.auth import Caller
from omnispool_api.http.bodies import read_json
from omnispool_api.http.parameters import Id
from omnispool_api.http.request_schemas import json_body
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.errands import errand, model_for_errands
from omnispool_api.jobs.routes import check_succeeded, embed_stored_job
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

# Redaction also needs this many segments on each side of a changed one. For example, a short number
# may be recognisable as private only from the question before it.
_SEGMENTS_OF_CONTEXT = 3


@router.patch("/{id}/result", response_model=Result, openapi_extra=json_body(Correction))
async def correct_result(
    services: AppServices, key: Caller, request: Request, job_id: Id
) -> Response:
    """Correct a transcript. The reply is its new version."""
    correction = parse_model(Correction, await read_json(request, services, key.owner))
    job = await apply_correction(services, key, job_id, correction)
    return services.results.reply(
        job, [await services.results.file(job, "json")], "application/json"
    )


def check_can_be_corrected(job: JobSummary) -> None:
    check_succeeded(job)
    if job.task not in ("transcribe", "translate"):
        raise Refusal(Code.INVALID_REQUEST, "Only a transcript can be corrected.")


async def apply_correction(
    services: Services, key: ApiKey, job_id: str, correction: Correction
) -> JobSummary:
    """Stores the corrected transcript as a new version, if it differs, and returns the job."""
    job = await lifecycle.read_job(services, key, job_id)
    check_can_be_corrected(job)
    if correction.version != job.result_version:
        raise stale_version(correction.version)
    # Jobs made to redact or embed the correction belong to this job's owner, even if an admin asks.
    as_owner = replace(key, owner=job.owner)
    with await services.turn_for_heavy_work(job.owner):
        stored = await from_database(load_version, services.database, job.id, correction.version)
        before, result = await run_sync(_corrected, stored, correction)
    if before == result:
        return job
    hide = await _redact(services, as_owner, job, before, result) if job.redact else None
    await run_sync(make_next_version, result)
    if await run_sync(store_correction, services.database, job.id, result, hide) or job.embed:
        with suppress(OmnispoolError):  # keep the correction even if it cannot be embedded
            await embed_stored_job(services, as_owner, job.id)
    return job.model_copy(update={"result_version": result.version})


@collection_paused()
def _corrected(stored: str, correction: Correction) -> tuple[Result, Result]:
    correct(result := Result.model_validate_json(stored), correction)
    return Result.model_validate_json(stored), result


async def _redact(
    services: Services, key: ApiKey, job: JobSummary, before: Result, result: Result
) -> Callable[[Result], None] | None:
    """Has a worker redact the changed segments, and updates `result` in place.

    Returns a function that hides the same words in an earlier version, or None if there are none.
    """
    pairs = enumerate(zip(before.segments, result.segments, strict=True))
    changed = [index for index, (old, new) in pairs if old.text != new.text]
    reach = range(-_SEGMENTS_OF_CONTEXT, _SEGMENTS_OF_CONTEXT + 1)
    around = sorted(
        {at + step for at in changed for step in reach} & set(range(len(result.segments)))
    )
    if not around:
        return None
    excerpt = Result(
        text="",
        duration=0,
        language="en" if job.task == "translate" else result.language,
        inputs=result.inputs,
        segments=[result.segments[index] for index in around],
        redactions=labels_in(before.segments[index] for index in around),
    )
    sound = result.artifacts.get("audio")
    spec = JobSpec(
        task="transcribe",
        model=await model_for_errands(services),
        inputs=[StoredInput(uri=sound)] if sound else [],
        redact=job.redact,
        redact_audio=bool(sound),
        to_redact=excerpt,
    )
    async with errand(services, key, new_id("job"), spec) as redacted:
        if silenced := redacted.artifacts.get("audio"):
            copy = f"{corrected_audio_prefix(job.id, result.version + 1)}{uuid4().hex}.flac"
            await run_sync(services.objects.copy, S3Uri.parse(silenced), copy)
            result.artifacts["audio"] = services.objects.uri(copy)
    for index, segment in zip(around, redacted.segments, strict=True):
        result.segments[index] = segment
    labelled = {i: result.segments[i] for i in around if LABEL.search(result.segments[i].text)}
    redactions = [*(result.redactions or []), *(redacted.redactions or [])]
    result.redactions = sorted(redactions, key=lambda each: (each.start, each.end))
    gone = await run_sync(_words_hidden_in_any_version, services, job, labelled)
    if not (gone or redacted.redactions):
        return None
    hide_in_answers(result, gone)

    def hide(earlier: Result) -> None:
        hide_as_in(earlier, labelled)
        hide_in_answers(earlier, gone)
        earlier.redactions, earlier.artifacts = result.redactions, result.artifacts

    return hide


def _words_hidden_in_any_version(
    services: Services, job: JobSummary, labelled: dict[int, Segment]
) -> dict[str, str]:
    """Maps each word that is redacted in the segments `labelled` to the label that replaces it.

    Words are taken from the transcript's first version as well as its current one. The job's
    answers were made from the first version, which may spell a word differently.
    """
    gone: dict[str, str] = {}
    for version in {1, job.result_version}:
        stored = load_version(services.database, job.id, version)
        gone |= hide_as_in(Result.model_validate_json(stored), labelled)
    return gone
