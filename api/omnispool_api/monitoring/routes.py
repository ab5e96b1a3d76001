from fastapi import APIRouter

from omnispool_api.http.deadlines import from_database
from omnispool_api.services import AppServices

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(services: AppServices) -> dict[str, str]:
    """Postgres and S3 can be reached. Redis is not needed to accept jobs."""
    await from_database(services.database.ping)
    await services.require_storage()
    return {"status": "ok"}
