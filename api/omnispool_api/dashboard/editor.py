"""The page on which a transcript is corrected, and the requests that its script makes."""

import json

from fastapi import APIRouter, Request, Response

from omnispool.jobs.validation import parse_model
from omnispool.schemas.corrections import Correction
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.results import Result
from omnispool.schemas.voices import Voice, VoiceRequest
from omnispool_api.dashboard.playback import players
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.http.bodies import read_json
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.corrections import apply_correction, check_can_be_corrected
from omnispool_api.services import AppServices, Services
from omnispool_api.voice_routes import enrol_speaker

router = APIRouter()

_DOUBTFUL_PROBABILITY = 0.6


def _render_lines(result_json: str) -> bytes:
    """Returns JSON with only the fields that the transcript editor needs.

    This is about a tenth of the size of a full result with word times.
    """
    result = Result.model_validate_json(result_json)
    lines = [
        {"start": segment.start, "text": segment.text, "speaker": segment.speaker or ""}
        | {
            "doubtful": [
                w.word for w in segment.words or [] if w.probability < _DOUBTFUL_PROBABILITY
            ]
        }
        for segment in result.segments
    ]
    return json.dumps({"version": result.version, "lines": lines}).encode()


async def _lines_reply(services: Services, job: JobSummary) -> Response:
    lines = await services.results.rendered(job, _render_lines)
    return services.results.reply(job, [lines], "application/json", {"Cache-Control": "no-store"})


@router.get("/jobs/{job_id}/edit")
async def editor_page(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    check_can_be_corrected(job := await lifecycle.read_job(services, session.key, job_id))
    result = await services.results.outline(job)
    playable = players(job, result, session.key, services.settings)
    return page(request, "editor", job=job, players=playable)


@router.get("/jobs/{job_id}/lines")
async def read_lines(services: AppServices, session: SignedIn, job_id: str) -> Response:
    check_can_be_corrected(job := await lifecycle.read_job(services, session.key, job_id))
    return await _lines_reply(services, job)


@router.post("/jobs/{job_id}/lines")
async def save_lines(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    correction = parse_model(Correction, await read_json(request, services, session.key.owner))
    job = await apply_correction(services, session.key, job_id, correction)
    return await _lines_reply(services, job)


@router.post("/voices")
async def remember_voice(services: AppServices, session: SignedIn, request: Request) -> Voice:
    asked = parse_model(VoiceRequest, await read_json(request, services, session.key.owner))
    return await enrol_speaker(services, session.key, asked)
