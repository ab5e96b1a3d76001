"""Templates, their filters, and the headers that every page carries."""

import json
from datetime import UTC, datetime
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from omnispool import __version__
from omnispool.errors import Refusal
from omnispool.schemas.results import Result
from omnispool.text import clock
from omnispool_api.dashboard.transcript import transcript_lines

HOME = "/dashboard"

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
    """Writes a duration in the unit that suits it."""
    if seconds is None:
        return "–"
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{number(seconds / size)} {unit}"
    return f"{number(seconds)} s"


def number(value: float) -> str:
    """Writes a number with two significant digits, or whole if it is 10 or more."""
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
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
}


def home_of(request: Request) -> str:
    """Returns the dashboard's path as the browser has it."""
    return f"{request.app.state.services.settings.root_path}{HOME}"


def page(request: Request, name: str, status: int = 200, /, **values: Any) -> Response:
    """Renders the template with this name as a response."""
    session = getattr(request.state, "session", None)
    shared = {"session": session, "name": name, "home": home_of(request), "version": __version__}
    return HTMLResponse(
        _templates.get_template(f"{name}.html").render(shared | values), status, _HEADERS
    )


def render_transcript(result_json: str) -> bytes:
    """Renders the lines of a job's page. This is done apart, since a day's sound has thousands."""
    lines = transcript_lines(Result.model_validate_json(result_json).segments)
    return _templates.get_template("transcript.html").render(lines=lines).encode()


def go_to(path: str) -> Response:
    """Redirects to a page of the dashboard."""
    return RedirectResponse(f"{HOME}{path}", 303)


def wants_a_page(request: Request) -> bool:
    """Says whether an error should be answered with HTML and not JSON."""
    is_ours = request.url.path.startswith(home_of(request))
    return is_ours and "json" not in request.headers.get("Accept", "")


def error_page(request: Request, refusal: Refusal) -> Response:
    """Shows a refusal, or sends someone who is not signed in to sign in."""
    if refusal.status == 401:
        return go_to("/sign-in")
    return page(request, "error", refusal.status, refusal=refusal)
