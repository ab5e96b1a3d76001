"""The routes under /v1/jobs."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from omnispool.errors import Code, Outage, Refusal
from omnispool.formats.table import FORMATS, FormatName, check_format_suits
from omnispool.ids import new_id
from omnispool.schemas.jobs import EventList, Job, JobPage, JobSummary
from omnispool.schemas.requests import JOB_SCHEME, JobOptions, StoredInput, SubtitleOptions
from omnispool.storage.uris import S3Uri
from omnispool.store.jobs import queries
from omnispool.store.keys import ApiKey
from omnispool_api.auth import AnyCaller, Caller, JobFollower, VisibleOwner, owner_to_show
from omnispool_api.erasure import erase_job
from omnispool_api.http.event_streams import encode_event, event_stream
from omnispool_api.http.media_replies import media_reply
from omnispool_api.http.parameters import (
    After,
    Id,
    IdempotencyKey,
    LastEventId,
    Owner,
    PageSize,
    Subtitles,
    attachment,
    warn_of_unused_parameters,
)
from omnispool_api.http.request_schemas import JOB_REQUEST_BODY
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.errands import nothing_to_discard
from omnispool_api.jobs.filters import TAKES_METADATA, Filters
from omnispool_api.jobs.submission import enqueue, submit
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.post("", status_code=202, response_model=Job, openapi_extra=JOB_REQUEST_BODY)
async def submit_job(
    services: AppServices,
    key: AnyCaller,
    request: Request,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue a job over URIs (as JSON) or over uploaded files (as a multipart form)."""
    job = await submit(services, key, request, idempotency_key)
    return await services.results.job_reply(job, 202, {"Location": f"/v1/jobs/{job.id}"})


@router.get("", openapi_extra=TAKES_METADATA)
async def list_jobs(
    services: AppServices,
    key: AnyCaller,
    wanted: Filters,
    owner: Owner = "",
    limit: PageSize = 50,
    after: After = "",
) -> JobPage:
    """List jobs newest first, without results. `metadata.KEY=VALUE` filters by their metadata."""
    wanted = replace(wanted, made_by=key.maker)
    return await from_database(
        queries.list_jobs, services.database, owner_to_show(key, owner), wanted, limit, after
    )


@router.get("/{id}", response_model=Job)
async def get_job(
    services: AppServices,
    key: JobFollower,
    job_id: Id,
    wait: Annotated[float, Query(ge=0, le=60, description="The longest to wait for its end.")] = 0,
) -> Response:
    """Get a job. With `wait`, the answer comes the moment the job ends."""
    return await services.results.job_reply(await lifecycle.read_job(services, key, job_id, wait))


@router.get(
    "/{id}/result",
    response_class=Response,
    responses={200: {"content": {entry.content_type: {} for entry in FORMATS.values()}}},
)
async def get_result(
    services: AppServices,
    key: JobFollower,
    request: Request,
    job_id: Id,
    subtitles: Subtitles,
    format: FormatName = "json",
    version: Annotated[
        int | None, Query(ge=1, lt=2**31, description="Default: the latest.")
    ] = None,
) -> Response:
    """Get the result as a file."""
    job = await lifecycle.read_job(services, key, job_id)
    reply = await result_file(services, job, f"{job.id}.{format}", format, subtitles, version)
    known = {
        "format",
        "version",
        *(SubtitleOptions.model_fields if FORMATS[format].is_subtitles else ()),
    }
    reply.headers.update(warn_of_unused_parameters(request, known))
    return reply


async def result_file(
    services: Services,
    job: JobSummary,
    filename: str,
    file_format: str,
    subtitles: SubtitleOptions | None = None,
    version: int | None = None,
) -> Response:
    check_format_suits(file_format, job)
    check_succeeded(job)
    headers = attachment(filename)
    content = await services.results.file(job, file_format, subtitles, version)
    return services.results.reply(job, [content], FORMATS[file_format].content_type, headers)


def check_succeeded(job: JobSummary) -> None:
    if job.status != "succeeded":
        cause = f" {job.error.message}" if job.error else ""
        advice = "" if job.ended else f" Wait for it with GET /v1/jobs/{job.id}?wait=60."
        message = f"The job has no result: its status is {job.status}.{cause}{advice}"
        raise Refusal(Code.WRONG_STATUS, message, status=409)


@router.get(
    "/{id}/audio", response_class=Response, responses={200: {"content": {"audio/flac": {}}}}
)
async def get_redacted_audio(
    services: AppServices, key: JobFollower, request: Request, job_id: Id
) -> Response:
    """Get the sound that `redact_audio` has made, or a range of its bytes."""
    job = await lifecycle.read_job(services, key, job_id)
    return await redacted_audio_file(services, request, job, f"{job.id}.flac")


async def redacted_audio_file(
    services: Services, request: Request, job: JobSummary, filename: str
) -> Response:
    check_succeeded(job)
    result = await services.results.outline(job)
    if result is None or "audio" not in result.artifacts:
        raise Refusal(Code.NOT_FOUND, "This job has no sound of its own: it lacks `redact_audio`.")
    uri = S3Uri.parse(result.artifacts["audio"])
    reply = await media_reply(services.objects, request, uri, "audio/flac")
    reply.headers.update(attachment(filename))
    return reply


@router.get(
    "/{id}/shots/{index}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
async def get_keyframe(
    services: AppServices,
    key: JobFollower,
    request: Request,
    job_id: Id,
    index: Annotated[int, Path(ge=0, description="In `result.shots`, counted from 0.")],
) -> Response:
    """Get a shot's keyframe."""
    return await keyframe_file(
        services, request, await lifecycle.read_job(services, key, job_id), index
    )


async def keyframe_file(
    services: Services, request: Request, job: JobSummary, index: int
) -> Response:
    check_succeeded(job)
    keyframes = await services.results.keyframes(job)
    if not 0 <= index < len(keyframes):
        how_many = f"it has {len(keyframes)}, counted from 0" if job.shots else "it lacks `shots`"
        raise Refusal(Code.NOT_FOUND, f"This job has no shot {index}: {how_many}.")
    if (uri := keyframes[index]) is None:
        raise Refusal(Code.NOT_FOUND, "This keyframe was not kept: it showed what `redact` hides.")
    return await media_reply(services.objects, request, S3Uri.parse(uri), "image/jpeg")


@router.get(
    "/{id}/stream", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_job(
    services: AppServices, key: JobFollower, job_id: Id, last_event_id: LastEventId = 0
) -> Response:
    """Follow the job as server-sent events: `progress`, each `segment` or `delta`, and `end`."""
    return await job_stream(services, key, job_id, last_event_id)


async def job_stream(services: Services, key: ApiKey, job_id: str, last_event_id: int) -> Response:
    await lifecycle.read_job(services, key, job_id)
    services.streams.check_room(key)

    async def chunks() -> AsyncGenerator[bytes]:
        with suppress(Outage):  # the client reconnects when a stream stops without `end`
            async with aclosing(services.streams.follow(key, job_id, last_event_id)) as stream:
                async for events in stream:
                    yield b"".join(encode_event(e.data, e.name, e.id) for e in events)

    return event_stream(chunks())


@router.get("/{id}/events")
async def list_events(
    services: AppServices,
    key: JobFollower,
    job_id: Id,
    after: Annotated[
        int, Query(ge=0, lt=2**63, description="The `last_id` of the page before.")
    ] = 0,
) -> EventList:
    """List the job's history, oldest first, with each attempt's worker and error."""
    return await from_database(
        queries.list_events, services.database, job_id, key.visible_owner, after
    )


@router.post("/{id}/cancel", response_model=Job)
async def cancel_job(services: AppServices, key: JobFollower, job_id: Id) -> Response:
    """Stop a queued or running job."""
    return await services.results.job_reply(await lifecycle.cancel_job(services, key, job_id))


@router.post("/{id}/retry", status_code=202, response_model=Job)
async def retry_job(services: AppServices, key: Caller, job_id: Id) -> Response:
    """Start a new run of a failed or cancelled job."""
    return await services.results.job_reply(await lifecycle.retry_job(services, key, job_id), 202)


@router.post("/{id}/embed", status_code=202, response_model=Job)
async def embed_job(services: AppServices, key: Caller, job_id: Id) -> Response:
    """Index a stored job for searches by meaning and picture. The reply is the job that does it."""
    stored = await lifecycle.read_job(services, key, job_id)
    job = await embed_stored_job(services, key, stored.id)
    return await services.results.job_reply(job, 202, {"Location": f"/v1/jobs/{job.id}"})


async def embed_stored_job(services: Services, key: ApiKey, job_id: str) -> JobSummary:
    inputs = [StoredInput(uri=f"{JOB_SCHEME}{job_id}")]
    spec = await services.admit(JobOptions(task="embed"), inputs, key)
    return await enqueue(services, key, new_id("job"), spec, nothing_to_discard, None)


@router.delete("/{id}", status_code=204)
async def delete_job(services: AppServices, visible_owner: VisibleOwner, job_id: Id) -> None:
    """Erase the job with its uploads, its results and the jobs that reused its transcript."""
    await erase_job(services, job_id, visible_owner)
