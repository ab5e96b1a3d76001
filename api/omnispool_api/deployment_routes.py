"""The routes under /v1/models."""

from typing import Annotated

from fastapi import APIRouter, Query

from omnispool.errors import Code, Refusal
from omnispool.jobs.model_choice import default_model
from omnispool.models.catalogue import ModelEntry
from omnispool.openai.transcriptions import NAMES_OF_THE_DEFAULT
from omnispool.schemas.jobs import ModelInfo, ModelLimits, ModelList
from omnispool.store.workers import ready_counts, served_models
from omnispool_api.auth import Caller
from omnispool_api.http.parameters import Id
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices, Services

router = APIRouter()


@router.get("/v1/models", tags=["models"])
async def list_models(
    services: AppServices,
    _key: Caller,
    whole_catalogue: Annotated[bool, Query(alias="all", description="Also the others.")] = False,
) -> ModelList:
    """List the deployed models. A job for one with no `workers` waits until one is started."""
    models = await _describe_catalogue(services)
    return ModelList(data=[model for model in models if model.deployed or whole_catalogue])


@router.get("/v1/models/{id}", tags=["models"])
async def get_model(services: AppServices, _key: Caller, name: Id) -> ModelInfo:
    """Get any model of the catalogue. OpenAI's names for transcription give the default model."""
    for model in await _describe_catalogue(services):
        if model.id == name or (name in NAMES_OF_THE_DEFAULT and "transcribe" in model.default_for):
            return model.model_copy(update={"id": name})
    raise Refusal(Code.NOT_FOUND, f"There is no model {name[:100]!r}. See /v1/models.", param="id")


async def _describe_catalogue(services: Services) -> list[ModelInfo]:
    ready = await from_database(ready_counts, services.database)
    served = await from_database(served_models, services.database, services.settings)
    deployed, catalogue = await services.deployed_models(), services.catalogue
    return [
        ModelInfo(
            id=name,
            created=services.started_at,
            owned_by=_publisher(entry),
            family=entry.family,
            tasks=entry.tasks,
            default_for=[t for t in entry.tasks if default_model(t, deployed, catalogue) == name],
            modalities=list(entry.modalities),
            limits=ModelLimits(
                max_inputs=entry.max_inputs,
                max_media_seconds=services.settings.max_media_seconds,
                max_upload_bytes=services.settings.max_upload_bytes,
                context_tokens=entry.engine.get("max_model_len", entry.context_tokens),
            ),
            workers=ready[entry.hosted_model],
            deployed=entry.hosted_model in served,
            base_model=entry.base_model,
            calls_tools=entry.tool_parser is not None,
        )
        for name, entry in catalogue.items()
    ]


def _publisher(entry: ModelEntry) -> str:
    publisher, is_on_the_hub, _ = entry.weights.partition("/")
    return publisher if is_on_the_hub and not entry.weights_are_a_path else "omnispool"
