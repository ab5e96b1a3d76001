"""Returning a user to the page that they asked for, after they have signed in."""

import re
from urllib.parse import quote, unquote

from fastapi import Request, Response

from omnispool_api.dashboard.addresses import go_to, home_of, is_refresh

_COOKIE = "omnispool_return"
_COOKIE_SECONDS = 600
# A path below the dashboard's own. Allowing nothing else prevents an open redirect.
_DASHBOARD_PATH = re.compile(r"(/[\w-]+)*(\?[\w%&=+.~*-]{0,2000})?", re.ASCII)


def ask_to_sign_in(request: Request) -> Response:
    """Redirects to the sign-in form, and remembers the requested page in a cookie."""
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
    return checked_path(unquote(request.cookies.get(_COOKIE, "")))


def forget_path(request: Request, response: Response) -> None:
    response.delete_cookie(_COOKIE, path=home_of(request))


def checked_path(path: str) -> str:
    """Returns the path if it stays inside the dashboard, and otherwise "" (the home page)."""
    return path if _DASHBOARD_PATH.fullmatch(path) else ""
