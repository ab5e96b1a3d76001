"""A span for each request to /v1, which continues the caller's trace."""

from opentelemetry.trace import SpanKind, StatusCode, use_span
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnispool.runtime.tracing import context_of, ending, tracer


class TraceRequests:
    """ASGI middleware that, unlike OpenTelemetry's, omits the query, which may hold secrets."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "/v1/" not in scope["path"]:
            return await self._app(scope, receive, send)
        method, parent = scope["method"], context_of(dict(Headers(scope=scope)))
        span = tracer.start_span(method, parent, SpanKind.SERVER, {"http.request.method": method})
        with ending(span), use_span(span, record_exception=False, set_status_on_exception=False):

            async def noting(message: Message) -> None:
                if message["type"] == "http.response.start":
                    span.set_attribute("http.response.status_code", message["status"])
                    if route := getattr(scope.get("route"), "path", None):
                        span.update_name(f"{method} {route}")
                        span.set_attribute("http.route", route)
                    if message["status"] >= 500:
                        span.set_status(StatusCode.ERROR)
                await send(message)

            return await self._app(scope, receive, noting)
