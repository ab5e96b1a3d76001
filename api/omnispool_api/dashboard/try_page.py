"""The page on which files are uploaded as jobs."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import RootModel

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_model
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobOptions, StoredInput
from omnispool_api.dashboard.addresses import home_of
from omnispool_api.dashboard.job_form import form_choices, job_fields
from omnispool_api.dashboard.next_steps import advice_without_sound, model_that_sees
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.http.bodies import read_json
from omnispool_api.jobs.submission import submit
from omnispool_api.services import AppServices

router = APIRouter()

_Form = RootModel[dict[str, str]]


@router.get("/try")
async def try_page(services: AppServices, session: SignedIn, request: Request) -> Response:
    return page(request, "try", **await form_choices(services, session.key))


def _is_picture(form: dict[str, str]) -> bool:
    return form.get("file_type", "").startswith("image/")


def _fields(seeing: ModelEntry | None, form: dict[str, str]) -> dict[str, Any]:
    """Converts the form to a job's fields.

    A picture has no transcript, so a question about one goes by default to the vision model
    `seeing`.
    """
    if seeing and _is_picture(form) and form.get("prompt", "").strip():
        form = form | {"about": "recording", "model": form.get("model") or seeing.name}
    return job_fields(form)


@router.post("/jobs/check")
async def check_options(
    services: AppServices, session: SignedIn, request: Request
) -> dict[str, str]:
    """Refuses what the job would be refused for, before its file is sent."""
    form = parse_model(_Form, await read_json(request, services, session.key.owner)).root
    seeing = await model_that_sees(services)
    options = parse_model(JobOptions, _fields(seeing, form))
    if _is_picture(form) and not (options.has_shots or (seeing and options.prompt)):
        message = f"A picture has no sound to transcribe. {await advice_without_sound(services)}"
        raise Refusal(Code.NO_AUDIO, message)
    await services.admit(options, [StoredInput(uri="s3://")], session.key)
    return {}


@router.post("/jobs")
async def try_a_file(services: AppServices, session: SignedIn, request: Request) -> dict[str, str]:
    read_fields = partial(_fields, await model_that_sees(services))
    job = await submit(services, session.key, request, None, read_fields)
    return {"page": f"{home_of(request)}/jobs/{job.id}"}
