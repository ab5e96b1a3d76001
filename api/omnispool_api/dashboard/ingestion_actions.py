"""The handlers of the dashboard's buttons for ingestions."""

from typing import Any, Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.formats.table import FORMATS
from omnispool.ingestions.object_filter import MANIFEST_ENDINGS
from omnispool.schemas.ingestions import TABLE_FORMAT, Ingestion
from omnispool.store.ingestions import browsing, controls
from omnispool.store.ingestions.records import get_ingestion
from omnispool.text import comma_separated, counted
from omnispool_api.dashboard.job_form import filled_in, job_fields
from omnispool_api.dashboard.notices import Banner, report
from omnispool_api.dashboard.sessions import SignedIn, read_form
from omnispool_api.dashboard.titles import title_of
from omnispool_api.erasure import erase_ingestion
from omnispool_api.http.threads import from_database
from omnispool_api.ingestions.routes import create_ingestion
from omnispool_api.services import AppServices

router = APIRouter(prefix="/ingestions")

Action = Literal["pause", "resume", "cancel", "retry"]


def _request_from(form: dict[str, str]) -> dict[str, Any]:
    filled = filled_in(form)
    uri = filled.get("source", "")
    is_manifest = "is_data_set" in filled or uri.lower().endswith(MANIFEST_ENDINGS)
    request: dict[str, Any] = {
        "manifest" if is_manifest else "source": uri,
        **{name: filled.get(name) for name in ("name", "output", "sample")},
        **{name: comma_separated(filled.get(name, "")) for name in ("include", "exclude")},
        **{name: name in filled for name in ("overwrite", "watch", "dry_run", "templates")},
        "clips": {} if "clips" in filled else None,
        "job": job_fields(form),
    }
    if formats := [name for name in (*FORMATS, TABLE_FORMAT) if f"format_{name}" in filled]:
        request["formats"] = formats
    for name, text in filled.items():
        group, dot, part = name.partition(".")
        if dot and group in ("columns", "subtitles"):
            request.setdefault(group, {})[part] = text
    return request


@router.post("")
async def start(services: AppServices, session: SignedIn, request: Request) -> Response:
    """Starts an ingestion. The form's token is an idempotency key, against double submits."""
    form = await read_form(request)
    ingestion = await create_ingestion(
        services, session.key, _request_from(form), form.get("token")
    )
    notice = Banner("good", f"Started {title_of(ingestion)}.")
    return report(request, notice, f"/ingestions/{ingestion.id}", leave=True)


@router.post("/{ingestion_id}/causes/{code}/retry")
async def retry_cause(
    services: AppServices, session: SignedIn, request: Request, ingestion_id: str, code: str
) -> Response:
    database, visible_owner = services.database, session.key.visible_owner
    before = await from_database(get_ingestion, database, ingestion_id, visible_owner)
    retried = await run_sync(
        controls.retry_cause, database, services.settings, ingestion_id, session.key, code
    )
    causes = await from_database(browsing.list_causes, database, ingestion_id)
    bad_rows = sum(cause.objects - cause.retriable for cause in causes if cause.code == code)
    notice = _retried(before, retried, bad_rows, is_reopened=retried > 0)
    return report(request, notice, f"/ingestions/{ingestion_id}")


@router.post("/{ingestion_id}/erase")
async def erase(
    services: AppServices, session: SignedIn, request: Request, ingestion_id: str
) -> Response:
    visible_owner = session.key.visible_owner
    ingestion = await from_database(get_ingestion, services.database, ingestion_id, visible_owner)
    is_gone = await erase_ingestion(services, ingestion_id, visible_owner)
    text = f"{'Erased' if is_gone else 'Erasing'} {title_of(ingestion)[-200:]} with its jobs."
    text += " Its output files stay." if ingestion.output else ""
    return report(request, Banner("good", text), "/ingestions", leave=True)


@router.post("/{ingestion_id}/{action}")
async def control(
    services: AppServices, session: SignedIn, request: Request, ingestion_id: str, action: Action
) -> Response:
    which = (services.database, ingestion_id, session.key.visible_owner)
    before = await from_database(get_ingestion, *which)
    # Resuming and retrying start new jobs, so they take the API key and check its rights.
    under_key = (services.database, services.settings, ingestion_id, session.key)
    arguments = under_key if action in ("resume", "retry") else which
    try:
        # Use `run_sync`, since retrying a million objects would time out in `from_database`.
        notice = _what_changed(
            action, before, await run_sync(getattr(controls, action), *arguments)
        )
    except Refusal as refusal:
        if refusal.code != Code.WRONG_STATUS:
            raise
        notice = Banner("info", f"Nothing was changed. {refusal.message}")
    return report(request, notice, f"/ingestions/{ingestion_id}")


def _what_changed(action: Action, before: Ingestion, after: Ingestion) -> Banner:
    title, counts = title_of(after)[-200:], after.counts
    if action == "retry":
        again = before.counts.failed + before.counts.cancelled - counts.failed - counts.cancelled
        return _retried(before, max(0, again), counts.failed, is_reopened=True)
    if before.status == after.status:
        return Banner("info", f"Nothing was changed: {title} is {after.status} already.")
    told = {
        "pause": f"Paused {title}. {counts.running:,} running go on, and {counts.queued:,} wait.",
        "resume": f"Resumed {title}, with {counted(counts.queued, 'file')} to do.",
        "cancel": f"Cancelled {title} with {counted(counts.cancelled, 'file')} not done. "
        f"The {counts.succeeded:,} that succeeded are kept.",
    }
    return Banner("good", told[action])


def _retried(before: Ingestion, files: int, bad_rows: int, is_reopened: bool) -> Banner:
    sentences = [f"Retrying {counted(files, 'file')}." if files else "No file was retried."]
    if is_reopened and before.status == "failed":
        sentences.append("The ingestion goes on from where it failed.")
    if files and before.status == "paused":
        sentences.append("They start when the ingestion is resumed.")
    if bad_rows:
        sentences.append(
            f"Left {bad_rows:,} with a bad row or an erased job, which would fail again."
        )
    return Banner("warn" if bad_rows else "good", " ".join(sentences))
