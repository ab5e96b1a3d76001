"""The routes that OpenAI's clients call. Each is a durable job that the request waits for."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.jobs.admission import admit
from omnispool.jobs.options import FIRST_RELEASE_OPTIONS
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import Task
from omnispool.store.jobs.submissions import Idempotency
from omnispool.store.keys import ApiKey
from omnispool_api.auth import Caller
from omnispool_api.http.event_streams import event_stream
from omnispool_api.http.forms import UploadForm
from omnispool_api.http.request_schemas import AUDIO_REQUEST_BODY
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.submission import enqueue, request_digest
from omnispool_api.openai import conversion
from omnispool_api.openai.streaming import transcript_events
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/audio", tags=["OpenAI"])

_TEXT_FORMATS: dict[str, str] = {"text": "txt", "srt": "srt", "vtt": "vtt"}


async def _submit(
    services: Services, key: ApiKey, request: Request, task: Task
) -> tuple[JobSummary, conversion.ReplyOptions]:
    await services.require_storage()
    job_id = new_id("job")
    form = UploadForm(services, key.owner, job_id, conversion.check_field)
    try:
        await form.read(request)
        if len(form.uploads) != 1:
            raise Refusal(Code.INVALID_REQUEST, "Send one `file`.", param="file", status=400)
        options, reply_options = conversion.job_options(form.fields, task)
        deployed = await services.deployed_models()
        spec = admit(
            options, [form.uploads[0].input], deployed, services.catalogue, services.settings
        )
    except Exception:
        await form.discard()
        raise
    # These clients retry with no idempotency key, so the content and the options stand for one.
    # Later options count only when they are set, so that every release gets the same digest.
    fields = spec.model_dump(include=set(FIRST_RELEASE_OPTIONS))
    fields |= spec.model_dump(exclude={"inputs"}, exclude_defaults=True)
    same = request_digest("audio", fields, form.uploads[0].digest)
    job = await enqueue(services, key, job_id, spec, form, Idempotency(same, same))
    if job.status == "cancelled" or (job.error and job.error.code in conversion.OUR_FAULTS):
        with suppress(Refusal):  # a rival request has just done so
            await lifecycle.retry_job(services, key, job.id)
    return job, reply_options


async def _run(services: Services, key: ApiKey, request: Request, task: Task) -> Response:
    job, (response_format, stream) = await _submit(services, key, request, task)
    headers = {"X-Request-Id": job.id, "X-Content-Type-Options": "nosniff"}
    if stream:
        return event_stream(transcript_events(services, key, job), headers)
    while True:
        job = await lifecycle.read_job(services, key, job.id, wait=30)
        if job.ended:
            break
        if await request.is_disconnected():
            raise ClientDisconnect  # the job goes on, for a retry to rejoin
    conversion.check_succeeded(job)
    outline = await services.results.outline(job)
    if outline and outline.warnings:
        headers["Omnispool-Warnings"] = ", ".join(sorted({w.code for w in outline.warnings}))
    if file_format := _TEXT_FORMATS.get(response_format):
        content = await services.results.file(job, file_format)
        return services.results.reply(job, [content], "text/plain", headers)
    content = await services.results.rendered(
        job, conversion.render_reply, task, response_format, bool(job.words)
    )
    return services.results.reply(job, [content], "application/json", headers)


@router.post("/transcriptions", openapi_extra=AUDIO_REQUEST_BODY)
async def create_transcription(services: AppServices, key: Caller, request: Request) -> Response:
    """Transcribe a file. `whisper-1` is the default model, and `prompt` is a job's `hint`."""
    return await _run(services, key, request, "transcribe")


@router.post("/translations", openapi_extra=AUDIO_REQUEST_BODY)
async def create_translation(services: AppServices, key: Caller, request: Request) -> Response:
    """Translate a file into English."""
    return await _run(services, key, request, "translate")
