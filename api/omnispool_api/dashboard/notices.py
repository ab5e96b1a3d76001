"""Flash messages, which tell the user what a button has done."""

from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from omnispool_api.dashboard.addresses import go_to, home_of, is_refresh, wants_json

_COOKIE = "omnispool_notice"
_COOKIE_SECONDS = 30
# A notice is cut to this many characters, so that it fits in a cookie.
_MAX_LENGTH = 400


class Banner(NamedTuple):
    """A message for the top of a page, optionally with a shell command that would help."""

    level: Literal["good", "info", "warn", "bad"]
    text: str
    command: str | None = None


def report(request: Request, notice: Banner, path: str, *, leave: bool = False) -> Response:
    """Returns the response to a button's request, carrying the notice.

    JavaScript gets the notice as JSON and stays on its page, unless `leave` is set. Otherwise the
    browser goes to `path`, and a cookie carries the notice there.
    """
    if wants_json(request) and not leave:
        return JSONResponse({"level": notice.level, "text": notice.text})
    target = {"page": f"{home_of(request)}{path}"}
    response = JSONResponse(target) if wants_json(request) else go_to(path)
    value = quote(f"{notice.level} {notice.text[:_MAX_LENGTH]}", safe="")
    response.set_cookie(_COOKIE, value, _COOKIE_SECONDS, path=home_of(request), httponly=True)
    return response


def waiting_notice(request: Request) -> dict[str, str] | None:
    """Returns the notice that `report` left in a cookie, if any."""
    level, _, text = unquote(request.cookies.get(_COOKIE, "")).partition(" ")
    return {"level": level, "text": text} if text and not is_refresh(request) else None


def forget_notice(request: Request, response: Response) -> None:
    response.delete_cookie(_COOKIE, path=home_of(request))
