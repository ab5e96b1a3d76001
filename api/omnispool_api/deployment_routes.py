"""What a client can learn about the deployment: its models, and its webhook secret."""

from fastapi import APIRouter, Response

from omnispool.jobs.admission import default_model
from omnispool.schemas.jobs import ModelInfo, ModelLimits, ModelList
from omnispool.store.keys import webhook_secret
from omnispool.store.workers import ready_counts
from omnispool_api.auth import Caller
from omnispool_api.http.deadlines import from_database
from omnispool_api.services import AppServices

router = APIRouter()


@router.get("/v1/models", tags=["models"])
async def list_models(services: AppServices, _key: Caller) -> ModelList:
    """List the catalogue. A job for a model with no `workers` waits until one is started."""
    ready = await from_database(ready_counts, services.database)
    deployed = await services.deployed_models()
    catalogue = services.catalogue
    return ModelList(
        data=[
            ModelInfo(
                id=name,
                family=entry.family,
                tasks=entry.tasks,
                default_for=[
                    t for t in entry.tasks if default_model(t, deployed, catalogue) == name
                ],
                modalities=list(entry.modalities),
                limits=ModelLimits(
                    max_inputs=entry.max_inputs,
                    max_media_seconds=services.settings.max_media_seconds,
                    max_upload_bytes=services.settings.max_upload_bytes,
                    context_tokens=entry.engine.get("max_model_len", entry.context_tokens),
                ),
                workers=ready[name],
            )
            for name, entry in catalogue.items()
        ]
    )


@router.get("/v1/webhook-secret", tags=["webhooks"])
async def get_webhook_secret(services: AppServices, key: Caller, reply: Response) -> dict[str, str]:
    """Get the secret that signs the webhooks of this key's owner."""
    reply.headers["Cache-Control"] = "no-store"
    return {"secret": await from_database(webhook_secret, services.database, key.owner)}
