"""The dashboard's URLs, redirects and paging links, and checks of what sent a request."""

from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

HOME = "/dashboard"

_MOST_PAGES_REMEMBERED = 40


def home_of(request: Request) -> str:
    """Returns the dashboard's path, including any prefix that a reverse proxy adds."""
    return f"{request.app.state.services.settings.root_path}{HOME}"


def go_to(path: str) -> Response:
    return RedirectResponse(f"{HOME}{path}", 303)


def wants_json(request: Request) -> bool:
    """Says whether the dashboard's JavaScript sent the request, and so expects JSON."""
    return "json" in request.headers.get("Accept", "")


def is_refresh(request: Request) -> bool:
    """Says whether the request is the periodic refresh of a page that is already open."""
    return "X-Refresh" in request.headers


class PageLinks(NamedTuple):
    """The query strings of a list's previous and next pages. None means that there is none."""

    back: str | None
    onward: str | None


def page_links(request: Request, next_after: str | int | None) -> PageLinks:
    """Builds a list's paging links.

    Cursors only lead forward, so the `back` parameter carries the cursors of the earlier pages.
    """
    url, after = (
        request.url.remove_query_params(["after", "back"]),
        request.query_params.get("after"),
    )
    trail = request.query_params.get("back", "").split()

    def query(cursors: list[str]) -> str:
        *earlier, last = cursors[-_MOST_PAGES_REMEMBERED:] or [""]
        paging = {"after": last, "back": " ".join(earlier)}
        return "?" + url.include_query_params(**{k: v for k, v in paging.items() if v}).query

    onward = [*trail, *filter(None, [after]), str(next_after)]
    return PageLinks(query(trail) if after else None, query(onward) if next_after else None)
