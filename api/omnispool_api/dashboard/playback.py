"""Serving a job's media to the player on its dashboard page."""

import mimetypes
import re

from fastapi import APIRouter, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import StoredInput
from omnispool.schemas.results import Result
from omnispool.settings import Settings
from omnispool.storage.uris import S3Uri, check_s3_source
from omnispool.store.keys import ApiKey
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.dashboard.titles import name_for_download
from omnispool_api.http.media_replies import media_reply
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.routes import keyframe_file, redacted_audio_file
from omnispool_api.services import AppServices

router = APIRouter()

_SAFE_TYPE = re.compile(r"(audio|video)/[\w.-]+|image/(png|jpeg|gif|webp|avif|bmp)")


def players(
    job: JobSummary, result: Result | None, key: ApiKey, settings: Settings
) -> list[tuple[int, str]]:
    """Returns the index and kind of each input that this key may play.

    Only a job that succeeded has players. Otherwise a user could download any object, media or not,
    by naming it in a job. A job with `redact` has none, since its input is unredacted.
    """

    def may_read(item: StoredInput) -> bool:
        if item.filename is not None:  # the job's own upload
            return True
        if item.place:  # a byte range inside a data set's file, not a whole S3 object
            return False
        try:  # the key that submitted the job may have had more rights than this one
            check_s3_source(item.uri, settings, "uri", owner=job.owner, rights=key.rights)
        except Refusal:
            return False
        return True

    summaries = result.inputs if result and not job.redact else []
    return [
        (index, summary.kind)
        for index, summary in enumerate(summaries)
        if job.inputs[index].uri.startswith("s3://") and may_read(job.inputs[index])
    ]


@router.get("/jobs/{job_id}/inputs/{index}")
async def play_input(
    services: AppServices, session: SignedIn, request: Request, job_id: str, index: int
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    result = await services.results.outline(job)
    if index not in dict(players(job, result, session.key, services.settings)):
        raise Refusal(Code.NOT_FOUND, "This job has no such input to play.", status=404)
    # The user chose the file's name, so allow only content types that cannot run a script.
    guess = mimetypes.guess_type(job.inputs[index].label)[0] or ""
    content_type = guess if _SAFE_TYPE.fullmatch(guess) else "application/octet-stream"
    uri = S3Uri.parse(job.inputs[index].uri)
    return await media_reply(services.objects, request, uri, content_type)


@router.get("/jobs/{job_id}/audio")
async def play_redacted_audio(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    filename = name_for_download(job, "redacted.flac")
    return await redacted_audio_file(services, request, job, filename)


@router.get("/jobs/{job_id}/shots/{index}")
async def show_keyframe(
    services: AppServices, session: SignedIn, request: Request, job_id: str, index: int
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    return await keyframe_file(services, request, job, index)
