"""The health probes, and the metrics for Prometheus."""

import hmac

from anyio.to_thread import run_sync
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from omnispool.errors import Code, Refusal
from omnispool_api.auth import Credentials, authenticate
from omnispool_api.http.threads import from_database
from omnispool_api.monitoring.metrics import exposition
from omnispool_api.services import AppServices

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Check that the process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(services: AppServices) -> dict[str, str]:
    """Check that Postgres and S3 can be reached. Redis is not needed to accept jobs."""
    await from_database(services.database.ping)
    await services.require_storage()
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
async def metrics(services: AppServices, credentials: Credentials) -> Response:
    """Get the metrics for Prometheus. It takes the metrics token, or a key that may read them."""
    token = services.settings.metrics_token
    given = credentials.credentials.encode() if credentials else b""
    if not (token and hmac.compare_digest(given, token.get_secret_value().encode())):
        key = await authenticate(services, credentials)
        if not key.admin and not key.metrics:
            message = "The metrics cover all owners, so they need an admin key or `metrics`."
            raise Refusal(Code.ADMIN_ONLY, message, status=403)
    return Response(await run_sync(exposition, services), media_type=CONTENT_TYPE_PLAIN_0_0_4)
