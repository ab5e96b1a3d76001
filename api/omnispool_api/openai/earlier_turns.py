"""Putting the conversation of a `previous_response_id` before a request's own turns."""

from dataclasses import replace
from pathlib import PurePosixPath

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_model
from omnispool.openai.calls import Call, Media
from omnispool.openai.chats import check_size
from omnispool.schemas.requests import MAX_INPUTS, JobOptions, StoredInput
from omnispool.storage.uris import S3Uri
from omnispool.store.jobs.queries import load_spec
from omnispool.store.keys import ApiKey
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.answer_streams import CHOICES, render_choices
from omnispool_api.services import Services

_PARAM = "previous_response_id"


async def with_earlier_turns(services: Services, key: ApiKey, call: Call, job_id: str) -> Call:
    """Returns `call` with the messages and answer of job `job_id` put before its own messages.

    The new job gets copies of the messages and uploads, so either job can be erased alone.
    """
    job = await lifecycle.read_job(services, key, job_id)
    if job.status != "succeeded" or not job.messages or job.owner != key.owner:
        raise _refusal("must name a response of yours that has been completed.")
    spec, holds_uploads = await from_database(load_spec, services.database, job_id)
    if not holds_uploads and any(item.filename for item in spec.inputs):
        raise _refusal("names a response whose files are gone, as after their retention.")
    media = [*map(_media, spec.inputs), *call.media]
    if len(media) > MAX_INPUTS:
        raise _refusal(f"makes more than the {MAX_INPUTS} files that a conversation may hold.")
    answer = CHOICES.validate_json(await services.results.rendered(job, render_choices))[0]
    reply = {"role": "assistant", "content": answer.text, "tool_calls": answer.tool_calls}
    own = call.options.messages or []
    for part in (part for message in own for part in message.content):
        if part.input is not None:
            part.input += len(spec.inputs)
    messages = [*job.messages, reply, *own]
    options = parse_model(JobOptions, dict(call.options) | {"messages": messages})
    check_size(options, services.settings)
    return replace(call, options=options, media=media)


def _media(item: StoredInput) -> Media:
    if item.filename is None:
        return Media(_PARAM, item.uri)
    extension = PurePosixPath(item.filename).suffix
    return Media(_PARAM, extension=extension, earlier_upload=S3Uri.parse(item.uri))


def _refusal(problem: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"`{_PARAM}` {problem}", param=_PARAM)
