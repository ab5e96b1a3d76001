"""Rendering the dashboard's Jinja templates, with their filters and security headers."""

import json
from datetime import UTC, datetime
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from omnispool import __version__
from omnispool.errors import Refusal
from omnispool.schemas.results import Result
from omnispool.store.jobs.diagnosis import would_fail_again
from omnispool.text import clock, counted, path_in_folder, storable
from omnispool_api.dashboard.addresses import home_of, wants_json
from omnispool_api.dashboard.notices import forget_notice, waiting_notice
from omnispool_api.dashboard.return_path import ask_to_sign_in
from omnispool_api.dashboard.titles import title_of
from omnispool_api.dashboard.transcript import transcript_lines
from omnispool_api.dashboard.wording import LABELS, as_prose, in_plain_words

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def span(seconds: float | None) -> str:
    """Formats a duration in a suitable unit, such as "250 ms" or "3.5 h"."""
    if seconds is None:
        return "–"
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{number(seconds / size)} {unit}"
    return f"{number(seconds)} s"


def number(value: float) -> str:
    """Formats a number with two significant digits, or as an integer from 10 up."""
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if seconds < 10 else f"{span(round(seconds))} ago"


_templates = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "span": span,
    "number": number,
    "clock": clock,
    "ago": _ago,
    "counted": counted,
    "prose": as_prose,
    "title_of": title_of,
    "file_label": lambda uri: path_in_folder(uri) or uri,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
}
_templates.globals |= {"labels": LABELS, "would_fail_again": would_fail_again}


def page(request: Request, name: str, status: int = 200, /, **values: Any) -> Response:
    session, notice = getattr(request.state, "session", None), waiting_notice(request)
    shared = {"session": session, "name": name, "home": home_of(request), "notice": notice}
    content = _templates.get_template(f"{name}.html").render(shared | values, version=__version__)
    response = HTMLResponse(content, status, _HEADERS)
    if notice:
        forget_notice(request, response)
    return response


def render_transcript(result_json: str) -> bytes:
    """Renders a job's transcript as HTML.

    A long recording has thousands of lines, so this is separate from the job's page: the output is
    cached, and a large one is rendered in a limited process.
    """
    lines = transcript_lines(Result.model_validate_json(result_json).segments)
    return _templates.get_template("transcript.html").render(lines=lines).encode()


def is_for_the_dashboard(request: Request) -> bool:
    return request.url.path.startswith(home_of(request))


def error_page(request: Request, refusal: Refusal) -> Response:
    """Shows a refusal as a page or as JSON, or redirects to the sign-in form for a 401."""
    if wants_json(request):
        error = {"code": refusal.code, "message": storable(in_plain_words(refusal.message))}
        return JSONResponse({"error": error}, refusal.status)
    if refusal.status == 401:
        return ask_to_sign_in(request)
    return page(request, "error", refusal.status, refusal=refusal)
