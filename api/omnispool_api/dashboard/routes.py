"""Mounts the dashboard's pages, actions and static files."""

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from omnispool_api.dashboard import (
    editor,
    ingestion_actions,
    ingestion_pages,
    job_actions,
    job_pages,
    key_pages,
    overview_pages,
    playback,
    sessions,
    try_page,
    usage_page,
)
from omnispool_api.dashboard.addresses import HOME, go_to


def add_dashboard(app: FastAPI) -> None:

    def home() -> Response:
        return go_to("")

    app.get("/", include_in_schema=False)(home)
    app.get(HOME, include_in_schema=False)(overview_pages.overview)
    for module in (
        sessions,
        overview_pages,
        job_pages,
        job_actions,
        try_page,
        playback,
        editor,
        ingestion_pages,
        ingestion_actions,
        key_pages,
        usage_page,
    ):
        app.include_router(module.router, prefix=HOME, include_in_schema=False)
    app.mount(f"{HOME}/static", StaticFiles(packages=[(__package__ or "", "static")]), "static")
