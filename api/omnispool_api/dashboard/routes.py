"""Mounts the dashboard's pages, actions and static files."""

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from omnispool_api.dashboard import actions, pages, playback, sessions
from omnispool_api.dashboard.rendering import HOME, go_to


def add_dashboard(app: FastAPI) -> None:
    """Adds the dashboard to the application."""

    def home() -> Response:
        return go_to("")

    app.get("/", include_in_schema=False)(home)
    app.get(HOME, include_in_schema=False)(pages.overview)
    for module in (sessions, pages, actions, playback):
        app.include_router(module.router, prefix=HOME, include_in_schema=False)
    app.mount(f"{HOME}/static", StaticFiles(packages=[(__package__ or "", "static")]), "static")
