"""Remembering, through signing in, the page that was asked for."""

import re
from urllib.parse import quote, unquote

from fastapi import Request, Response

from omnispool_api.dashboard.addresses import go_to, home_of, is_refresh

_COOKIE = "omnispool_return"
_COOKIE_SECONDS = 600
# What follows the dashboard's own path. So it can lead to no other site, nor to another path.
_OF_A_PAGE = re.compile(r"(/[\w-]+)*(\?[\w%&=+.~*-]{0,2000})?", re.ASCII)


def ask_to_sign_in(request: Request) -> Response:
    """Redirects to the form."""
    response, url = go_to("/sign-in"), request.url
    is_a_part = (
        is_refresh(request) or request.headers.get("Sec-Fetch-Dest", "document") != "document"
    )
    if request.method == "GET" and not is_a_part:
        path = url.path.removeprefix(home_of(request)) + (f"?{url.query}" if url.query else "")
        value = quote(checked_path(path), safe="")
        response.set_cookie(_COOKIE, value, _COOKIE_SECONDS, path=home_of(request), httponly=True)
    return response


def remembered_path(request: Request) -> str:
    """Returns the page that led to the form, or else the first page."""
    return checked_path(unquote(request.cookies.get(_COOKIE, "")))


def forget_path(request: Request, response: Response) -> None:
    """Has the next signing in start from the first page."""
    response.delete_cookie(_COOKIE, path=home_of(request))


def checked_path(path: str) -> str:
    """Returns the path if it is one of the dashboard's, and otherwise that of the first page."""
    return path if _OF_A_PAGE.fullmatch(path) else ""
