from fastapi import APIRouter, Response

from omnispool.store.keys import webhook_secret
from omnispool_api.auth import Caller
from omnispool_api.http.deadlines import from_database
from omnispool_api.services import AppServices

router = APIRouter(tags=["webhooks"])


@router.get("/v1/webhook-secret")
async def get_webhook_secret(services: AppServices, key: Caller, reply: Response) -> dict[str, str]:
    """The secret that signs the webhooks of this key's owner."""
    reply.headers["Cache-Control"] = "no-store"
    return {"secret": await from_database(webhook_secret, services.database, key.owner)}
