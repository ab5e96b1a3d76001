"""Prometheus metrics that several components share, and the port on which each serves its own.

Labels hold only models, statuses, codes, stages and routes, so their number is bounded.
"""

import hmac
import threading
from collections.abc import Callable, Iterable
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from prometheus_client import Counter, make_wsgi_app

from omnispool.errors import SetupError
from omnispool.settings import Settings

SECONDS_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 14_400)

JOBS_ENDED = Counter("omnispool_jobs_ended", "Runs that ended.", ["model", "status", "code"])
JOBS_REQUEUED = Counter(
    "omnispool_jobs_requeued", "Attempts that were given up.", ["model", "code"]
)


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_args: Any) -> None:
        pass


def _may_read_metrics(settings: Settings, authorization: str) -> bool:
    if not settings.metrics_token:
        return True
    scheme, _, given = authorization.partition(" ")
    token = settings.metrics_token.get_secret_value().encode()
    # WSGI has decoded the header's bytes as Latin-1.
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), token)


def serve_metrics(settings: Settings, probes: dict[str, Callable[[], bool]]) -> None:
    """Serves /metrics and the health probes, if a port is set. The probes need no token."""
    if settings.metrics_port is None:
        return
    metrics = make_wsgi_app()

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if probe := probes.get(environ["PATH_INFO"]):
            status = "200 OK" if probe() else "503 Service Unavailable"
            start_response(status, [("Content-Type", "text/plain")])
            return [status.encode()]
        if not _may_read_metrics(settings, environ.get("HTTP_AUTHORIZATION", "")):
            headers = [("Content-Type", "text/plain"), ("WWW-Authenticate", "Bearer")]
            start_response("401 Unauthorized", headers)
            return [b"Send OMNISPOOL_METRICS_TOKEN as a bearer token."]
        return list(metrics(environ, start_response))

    try:
        server = make_server(
            settings.metrics_host, settings.metrics_port, app, _Server, _QuietHandler
        )
    except OSError as error:
        raise SetupError(
            f"OMNISPOOL_METRICS_PORT={settings.metrics_port}: {error.strerror}."
        ) from None
    # The long poll interval is harmless: the server polls only for a shutdown, which never comes.
    threading.Thread(target=server.serve_forever, args=(3600,), name="metrics", daemon=True).start()
