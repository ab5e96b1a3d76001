"""The FastAPI application and its server."""

import asyncio
import gc
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from omnispool import __version__
from omnispool.jobs.validation import check_storable
from omnispool.runtime.tracing import configure_tracing, flush_spans, otlp_endpoint
from omnispool.settings import Settings
from omnispool_api import (
    account_routes,
    deployment_routes,
    search_routes,
    upload_routes,
    voice_routes,
)
from omnispool_api.dashboard.routes import add_dashboard
from omnispool_api.http.draining import AnswerWhenCutShort, DrainingServer, OpenRequests
from omnispool_api.http.errors import ERROR_RESPONSES, handle_errors
from omnispool_api.http.parameters import refuse_unknown_parameters, refuse_unused_owner
from omnispool_api.http.root_path import UnderRootPath
from omnispool_api.ingestions import folder_routes
from omnispool_api.ingestions import routes as ingestion_routes
from omnispool_api.jobs import corrections as correction_routes
from omnispool_api.jobs import routes as job_routes
from omnispool_api.monitoring import routes as health_routes
from omnispool_api.monitoring.metrics import CountRequests
from omnispool_api.monitoring.tracing import TraceRequests
from omnispool_api.openai import (
    audio_routes,
    batch_routes,
    chat_routes,
    file_routes,
    response_routes,
)
from omnispool_api.services import Services

_CORS_EXPOSED_HEADERS = [
    "Location", "Retry-After", "Content-Disposition", "Content-Range", "Folder-Uri",
    "Omnispool-Warnings", "X-Request-Id",
]  # fmt: skip


async def _refuse_unstorable_text(request: Request) -> None:
    check_storable(dict(request.path_params), None)
    check_storable(dict(request.query_params), None)


def create_app(settings: Settings) -> FastAPI:
    services, requests = Services(settings), OpenRequests()

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        listener = asyncio.create_task(services.notifications.listen())
        yield
        await requests.until_all_are_answered()
        listener.cancel()
        await asyncio.wait([listener], timeout=1)
        services.database.close()
        flush_spans()

    # FastAPIOffline serves Swagger UI's scripts itself. FastAPI would load them from a CDN.
    app = FastAPIOffline(
        title="omnispool",
        version=__version__,
        summary="Turns audio and video into transcripts and answers.",
        lifespan=lifespan,
        dependencies=[Depends(_refuse_unstorable_text)],
        responses=ERROR_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.services = services
    handle_errors(app)
    for module in (
        job_routes,
        ingestion_routes,
        folder_routes,
        search_routes,
        upload_routes,
        voice_routes,
        correction_routes,
        account_routes,
    ):
        app.include_router(module.router, dependencies=[Depends(refuse_unknown_parameters)])
    # These routes accept unknown parameters, since OpenAI's clients and health probes add their
    # own, such as `api-version`.
    for module in (
        audio_routes,
        chat_routes,
        response_routes,
        file_routes,
        batch_routes,
        deployment_routes,
        health_routes,
    ):
        app.include_router(module.router, dependencies=[Depends(refuse_unused_owner)])
    add_dashboard(app)
    app.add_middleware(AnswerWhenCutShort, requests)
    app.add_middleware(CountRequests)
    if otlp_endpoint():
        app.add_middleware(TraceRequests)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=_CORS_EXPOSED_HEADERS,
        )
    if settings.root_path:
        app.add_middleware(UnderRootPath, settings.root_path)
    return app


def serve(settings: Settings, host: str, port: int) -> None:
    configure_tracing("api")
    app = create_app(settings)
    # Keep the imported modules out of full garbage collections, which pause all requests.
    gc.freeze()
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,  # a query string can hold a signed URL
        timeout_keep_alive=75,
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
    )
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again after it has stopped
        DrainingServer(config, app.state.services.begin_to_stop).run()
