"""Saying what an action has done, on the page that follows it or to the script that sent it."""

from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from omnispool_api.dashboard.addresses import go_to, home_of, is_refresh, wants_json

_COOKIE = "omnispool_notice"
_COOKIE_SECONDS = 30
_MAX_LENGTH = 400  # so that it fits in a cookie in any script


class Banner(NamedTuple):
    """Holds one message, and perhaps a command that would help."""

    level: Literal["good", "info", "warn", "bad"]
    text: str
    command: str | None = None


def report(request: Request, notice: Banner, path: str, *, leave: bool = False) -> Response:
    """Answers an action. A script stays where it is, unless it has to `leave` for `path`."""
    if wants_json(request) and not leave:
        return JSONResponse({"level": notice.level, "text": notice.text})
    target = {"page": f"{home_of(request)}{path}"}
    response = JSONResponse(target) if wants_json(request) else go_to(path)
    value = quote(f"{notice.level} {notice.text[:_MAX_LENGTH]}", safe="")
    response.set_cookie(_COOKIE, value, _COOKIE_SECONDS, path=home_of(request), httponly=True)
    return response


def waiting_notice(request: Request) -> dict[str, str] | None:
    """Returns what the last action left for this page to show."""
    level, _, text = unquote(request.cookies.get(_COOKIE, "")).partition(" ")
    return {"level": level, "text": text} if text and not is_refresh(request) else None


def forget_notice(request: Request, response: Response) -> None:
    """Has it shown only once."""
    response.delete_cookie(_COOKIE, path=home_of(request))
