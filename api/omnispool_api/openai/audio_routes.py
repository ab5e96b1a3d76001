"""OpenAI's audio routes. Each request creates an ordinary job and waits for its result."""

from functools import partial

from fastapi import APIRouter, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.openai.calls import Call
from omnispool.openai.transcriptions import TEXT_FORMATS, read_transcription, render_reply
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import Task
from omnispool.storage.uris import upload_key
from omnispool.store.jobs.submissions import Idempotency
from omnispool.store.keys import ApiKey
from omnispool_api.auth import Caller
from omnispool_api.http.event_streams import event_stream
from omnispool_api.http.forms import UploadForm
from omnispool_api.http.request_schemas import AUDIO_REQUEST_BODY
from omnispool_api.jobs.submission import enqueue, request_digest
from omnispool_api.openai import waiting
from omnispool_api.openai.forms import check_form_field, fields_of_form
from omnispool_api.openai.transcript_events import transcript_events
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/audio", tags=["OpenAI"])


async def _submit(
    services: Services, key: ApiKey, request: Request, task: Task
) -> tuple[JobSummary, Call]:
    await services.require_storage()
    job_id = new_id("job")
    form = UploadForm(services, key.owner, partial(upload_key, job_id), check_form_field)
    try:
        await form.read(request)
        if len(form.uploads) != 1:
            raise Refusal(Code.INVALID_REQUEST, "Send one `file`.", param="file", status=400)
        call = read_transcription(fields_of_form(form.fields), task)
        if call.stream:
            services.streams.check_room(key)
        spec = await services.admit(call.options, [form.uploads[0].input], key)
        await services.require_deployed(spec)
    except Exception:
        await form.discard()
        raise
    # OpenAI's clients retry without an idempotency key, so derive one from the file and options.
    fields = spec.model_dump(exclude={"inputs"}, exclude_defaults=True)
    digest = request_digest("audio", fields, form.uploads[0].digest)
    job = await enqueue(services, key, job_id, spec, form.discard, Idempotency(digest, digest))
    await waiting.rerun_if_needed(services, key, job)
    return job, call


async def _run(services: Services, key: ApiKey, request: Request, task: Task) -> Response:
    job, call = await _submit(services, key, request, task)
    if call.stream:
        return event_stream(transcript_events(services, key, job), waiting.headers_for(job))
    job, headers = await waiting.until_succeeded(services, key, request, job, "file")
    if file_format := TEXT_FORMATS.get(call.response_format):
        content = await services.results.file(job, file_format)
        return services.results.reply(job, [content], "text/plain", headers)
    content = await services.results.rendered(
        job, render_reply, task, call.response_format, bool(job.words)
    )
    return services.results.reply(job, [content], "application/json", headers)


@router.post("/transcriptions", openapi_extra=AUDIO_REQUEST_BODY)
async def create_transcription(services: AppServices, key: Caller, request: Request) -> Response:
    """Transcribe a file. The call waits for a deployed model's worker. `prompt` is a `hint`."""
    return await _run(services, key, request, "transcribe")


@router.post("/translations", openapi_extra=AUDIO_REQUEST_BODY)
async def create_translation(services: AppServices, key: Caller, request: Request) -> Response:
    """Translate a file into English."""
    return await _run(services, key, request, "translate")
