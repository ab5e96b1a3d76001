"""The routes under /v1/voices."""

from bisect import bisect_right
from functools import partial
from itertools import accumulate
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.jobs.admission import check_source
from omnispool.jobs.speaker_options import check_is_a_name
from omnispool.jobs.validation import parse_model, unknown_field
from omnispool.schemas.requests import Enrolment, JobSpec
from omnispool.schemas.results import Result
from omnispool.schemas.voices import Voice, VoiceList, VoiceRequest
from omnispool.storage.uris import upload_key
from omnispool.store import voices
from omnispool.store.jobs.queries import load_spec
from omnispool.store.jobs.results import load_transcript
from omnispool.store.keys import ApiKey
from omnispool.voiceprints import Voiceprint
from omnispool_api.auth import Caller, VisibleOwner, owner_to_show
from omnispool_api.http.bodies import media_type, read_json
from omnispool_api.http.forms import UploadForm
from omnispool_api.http.parameters import Id
from omnispool_api.http.request_schemas import FILE, inline_schema, request_body
from omnispool_api.http.threads import from_database
from omnispool_api.jobs.errands import errand, model_for_errands
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/voices", tags=["voices"])

# The most audio that is read for a voiceprint. More adds little, and a request is waiting.
_SECONDS_READ = 120
_FORM = {"required": ["name", "file"], "properties": {"name": {"type": "string"}, "file": FILE}}
_BODY = request_body(
    {
        "application/json": {"schema": inline_schema(VoiceRequest)},
        "multipart/form-data": {"schema": {"type": "object", **_FORM}},
    }
)


@router.post("", status_code=201, openapi_extra=_BODY)
async def enrol_voice(services: AppServices, key: Caller, request: Request) -> Voice:
    """Make a known voice, or add to the one with this name, from a file or a job's speaker."""
    await services.require_storage()
    if media_type(request) != "multipart/form-data":
        asked = parse_model(VoiceRequest, await read_json(request, services, key.owner))
        return await enrol_speaker(services, key, asked)
    job_id = new_id("job")
    form = UploadForm(services, key.owner, partial(upload_key, job_id), _check_field)
    try:
        await form.read(request)
        name = parse_model(VoiceRequest, {name: each[0] for name, each in form.fields.items()}).name
        check_is_a_name(name, "name")
        if len(form.uploads) != 1:
            raise Refusal(Code.INVALID_REQUEST, "Send one `file` with the voice.", param="file")
        spec = JobSpec(
            task="transcribe",
            model=await model_for_errands(services),
            inputs=[form.uploads[0].input],
            end=_SECONDS_READ,
            enrolment=Enrolment(),
        )
    except Exception:
        await form.discard()
        raise
    async with errand(services, key, job_id, spec, form.discard) as result:
        return await _store(services, key, name, result)


def _check_field(name: str) -> None:
    if name != "name":
        raise unknown_field(name, ["name", "file"])


async def enrol_speaker(services: Services, key: ApiKey, asked: VoiceRequest) -> Voice:
    """Enrols a speaker of a finished job as a known voice.

    A worker reads the recording again, since a job stores no voiceprints.
    """
    check_is_a_name(asked.name, "name")
    if not (asked.job and asked.speaker):
        message = "Give a finished `job` and its `speaker`, or send a `file` in a form."
        raise Refusal(Code.INVALID_REQUEST, message, param="job")
    stored = await from_database(load_transcript, services.database, asked.job, key.owner)
    result = await run_sync(Result.model_validate_json, stored)
    spans = _best_spans(result, asked.speaker)
    earlier, has_uploads = await from_database(load_spec, services.database, asked.job)
    (source,) = earlier.inputs
    if source.filename is None:
        uri = source.place.uri if source.place else source.uri
        check_source(uri, services.settings, "job", key.owner, key.rights)
    elif not has_uploads:
        message = "That job's upload is no longer stored. Enrol the voice from a file."
        raise Refusal(Code.INPUT_NOT_FOUND, message, param="job")
    channels = (each.channel for each in result.segments if each.speaker == asked.speaker)
    spec = JobSpec(
        task="transcribe",
        model=await model_for_errands(services),
        inputs=[source],
        audio_track=result.inputs[0].track,
        start=spans[0][0],
        end=min(spans[-1][1], spans[0][0] + _SECONDS_READ),
        enrolment=Enrolment(spans=spans, channel=next(channels, None)),
    )
    async with errand(services, key, new_id("job"), spec) as voiceprint:
        return await _store(services, key, asked.name, voiceprint)


def _best_spans(result: Result, speaker: str) -> list[tuple[float, float]]:
    """Returns the speaker's turns in the two minutes in which they say the most."""
    spans = [(turn.start, turn.end) for turn in result.turns or [] if turn.speaker == speaker]
    if not spans:
        names = ", ".join(each.name for each in result.speakers or []) or "none"
        message = f"That job has no speaker {speaker!r}. Its speakers are: {names}."
        raise Refusal(Code.INVALID_REQUEST, message, param="speaker")
    spoken = list(accumulate((end - start for start, end in spans), initial=0))
    afters = [bisect_right(spans, (start + _SECONDS_READ, 0)) for start, _ in spans]
    first = max(range(len(spans)), key=lambda index: spoken[afters[index]] - spoken[index])
    return spans[first : afters[first]]


async def _store(services: Services, key: ApiKey, name: str, result: Result) -> Voice:
    voiceprint = Voiceprint.model_validate(result.parsed)
    return await from_database(
        voices.add_to_voice, services.database, key.owner, name.strip(), voiceprint
    )


@router.get("")
async def list_voices(
    services: AppServices,
    key: Caller,
    owner: Annotated[str, Query(description="For admins. Default: the key's own.")] = "",
) -> VoiceList:
    """List the owner's known voices."""
    owner = owner_to_show(key, owner) or key.owner
    return VoiceList(data=await from_database(voices.list_voices, services.database, owner))


@router.delete("/{id}", status_code=204)
async def delete_voice(services: AppServices, visible_owner: VisibleOwner, voice_id: Id) -> None:
    """Erase a voice. Transcripts keep the names that it has given."""
    await from_database(voices.delete_voice, services.database, voice_id, visible_owner)
