"""The dashboard's sign-in, session cookies and protection against cross-site requests."""

import hmac
import secrets
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import check_storable
from omnispool.store import keys
from omnispool.store.sessions import end_session, find_session, start_session
from omnispool_api.auth import admit_key, refuse_scoped, unauthorized
from omnispool_api.dashboard.addresses import go_to, home_of, wants_json
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.return_path import checked_path, forget_path, remembered_path
from omnispool_api.http.bodies import read_body
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices

COOKIE = "omnispool_session"
SESSION_SECONDS = 12 * 3600
_MAX_FORM_BYTES = 256 * 1024

router = APIRouter()


@dataclass(frozen=True)
class Session:
    key: keys.ApiKey
    token: str

    @property
    def csrf(self) -> str:
        return keys.digest(f"csrf {self.token}")


def _forged() -> Refusal:
    message = "This request did not come from the dashboard. Reload the page and try again."
    return Refusal(Code.CROSS_SITE_REQUEST, message, status=403)


async def read_form(request: Request) -> dict[str, str]:
    """Returns a small URL-encoded form. It is cached, as a body can be read only once."""
    if not hasattr(request.state, "form"):
        body = await read_body(request, request.app.state.services.settings, _MAX_FORM_BYTES)
        request.state.form = dict(parse_qsl(body.decode(errors="replace")))
        check_storable(request.state.form, None)
    return dict(request.state.form)


async def _session(services: AppServices, request: Request) -> Session:
    token = request.cookies.get(COOKIE)
    key = await from_database(find_session, services.database, token) if token else None
    if not token or key is None:
        raise unauthorized("Sign in first.")
    session = request.state.session = Session(refuse_scoped(admit_key(services, key)), token)
    if request.method != "GET":
        given = request.headers.get("X-CSRF-Token") or (await read_form(request)).get("csrf", "")
        if not hmac.compare_digest(given.encode(), session.csrf.encode()):
            raise _forged()
    return session


SignedIn = Annotated[Session, Depends(_session)]


async def _admins_session(session: SignedIn) -> Session:
    if not session.key.admin:
        raise Refusal(Code.ADMIN_ONLY, "This page is for admin keys only.", status=403)
    return session


SignedInAdmin = Annotated[Session, Depends(_admins_session)]


@router.get("/sign-in")
async def sign_in_page(request: Request) -> Response:
    return page(request, "sign_in", path=remembered_path(request), problem=None)


@router.post("/sign-in")
async def sign_in(services: AppServices, request: Request) -> Response:
    # There is no CSRF token before signing in, so rely on the browser's headers. Browsers send
    # Sec-Fetch-Site only over HTTPS or to localhost, so Origin is the fallback.
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site != "same-origin" and (
        site or (origin and origin.partition("://")[2] != request.url.netloc)
    ):
        raise _forged()
    form = await read_form(request)
    secret, path = (
        form.get("key", "").strip(),
        checked_path(form.get("path", remembered_path(request))),
    )
    try:
        key = admit_key(services, await from_database(keys.find_key, services.database, secret))
        refuse_scoped(key)
    except Refusal as refusal:
        if wants_json(request):
            raise
        return page(request, "sign_in", refusal.status, path=path, problem=refusal.message)
    token = secrets.token_urlsafe(32)
    await from_database(start_session, services.database, token, key, SESSION_SECONDS)
    stays = wants_json(request)  # an open page is renewing its expired session
    response = JSONResponse({"csrf": Session(key, token).csrf}) if stays else go_to(path)
    forget_path(request, response)
    secure = "https" in (request.url.scheme, (origin or "").partition(":")[0])
    response.set_cookie(
        COOKIE,
        token,
        SESSION_SECONDS,
        path=home_of(request),
        secure=secure,
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/sign-out")
async def sign_out(services: AppServices, session: SignedIn, request: Request) -> Response:
    await from_database(end_session, services.database, session.token)
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE, path=home_of(request))
    return response
