"""Where the dashboard's pages are, and what kind of request has come for one."""

from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

HOME = "/dashboard"

_MOST_PAGES_REMEMBERED = 40


def home_of(request: Request) -> str:
    """Returns the dashboard's path as the browser has it."""
    return f"{request.app.state.services.settings.root_path}{HOME}"


def go_to(path: str) -> Response:
    """Redirects to a page of the dashboard."""
    return RedirectResponse(f"{HOME}{path}", 303)


def wants_json(request: Request) -> bool:
    """Says whether one of our scripts has sent this, and will show the answer itself."""
    return "json" in request.headers.get("Accept", "")


def is_refresh(request: Request) -> bool:
    """Says whether an open page is fetching itself again."""
    return "X-Refresh" in request.headers


class PageLinks(NamedTuple):
    """Holds the queries of the pages before and after this one, where there is one."""

    back: str | None
    onward: str | None


def page_links(request: Request, next_after: str | int | None) -> PageLinks:
    """Lists only go forward from a cursor, so the address carries the way back."""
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
