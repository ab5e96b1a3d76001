"""Turns every exception into a reply of `{"error": {"code", "message", "param", "type"}}`."""

from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from omnispool.errors import Code, Outage, Refusal
from omnispool.text import storable
from omnispool_api.dashboard.rendering import error_page, is_for_the_dashboard

log = structlog.get_logger()

_OUTAGE_RETRY_SECONDS = 5
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    429: "rate_limit_error",
}


class ErrorDetail(BaseModel):
    """Says why a request was refused."""

    code: str = Field(examples=["unknown_model"])
    message: str = Field(examples=["There is no model 'whisper-bass'. Did you mean …"])
    param: str | None = Field(examples=["model"])
    type: str = Field(examples=["invalid_request_error"])


class ErrorReply(BaseModel):
    """The body of every error reply."""

    error: ErrorDetail


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorReply, "description": "Refused; `code` and `message` say why."},
    503: {"model": ErrorReply, "description": "Postgres or S3 is down; see Retry-After."},
}


def as_refusal(request: Request, error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case Outage():
            log.warning("outage", error=error)
            message = f"{error.message} Try again shortly."
            return Refusal(error.code, message, status=503, retry_after=_OUTAGE_RETRY_SECONDS)
        case RequestValidationError():
            problem = error.errors()[0]
            param = str(problem["loc"][-1])
            return Refusal(Code.INVALID_REQUEST, f"`{param}`: {problem['msg']}.", param=param)
        case HTTPException(status_code=404 | 405 as status):
            code = Code.NOT_FOUND if status == 404 else Code.METHOD_NOT_ALLOWED
            message = f"There is no route {request.method} {request.url.path[:200]}. See /docs."
            return Refusal(code, message, status=status)
        case HTTPException():
            return Refusal(Code.INVALID_REQUEST, error.detail, status=error.status_code)
        case ClientDisconnect():
            return Refusal(Code.INVALID_REQUEST, "The request was cut off.", status=400)
    # Starlette re-raises an unexpected error after the reply, so uvicorn logs its traceback.
    return Refusal(Code.INTERNAL_ERROR, "A fault in omnispool; the API's log has it.", status=500)


async def error_reply(request: Request, error: Exception) -> Response:
    """Returns an error reply: an HTML page for the dashboard, and JSON for everything else."""
    refusal = as_refusal(request, error)
    if is_for_the_dashboard(request):
        response = error_page(request, refusal)
    else:
        response = _as_json(refusal, error)
    if refusal.status == 408:
        # Close the connection, so that the server stops waiting for the rest of the body.
        response.headers["Connection"] = "close"
    return response


def _as_json(refusal: Refusal, error: Exception) -> Response:
    other_type = "server_error" if refusal.status >= 500 else "invalid_request_error"
    detail = ErrorDetail(
        code=refusal.code,
        message=storable(refusal.message),
        param=refusal.param and storable(refusal.param),
        type=_TYPES.get(refusal.status, other_type),
    )
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if refusal.retry_after:
        headers["Retry-After"] = str(refusal.retry_after)
    elif refusal.status in (409, 500):
        headers["x-should-retry"] = "false"  # OpenAI's clients retry these statuses by default
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse(ErrorReply(error=detail).model_dump(), refusal.status, headers)


def handle_errors(app: FastAPI) -> None:
    for kind in (
        Refusal,
        Outage,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        Exception,
    ):
        app.add_exception_handler(kind, error_reply)
