"""Commands that each run one component, on the Postgres, Redis and S3 of the environment."""

from typing import TYPE_CHECKING, Annotated

import typer

from omnispool_cli.terminal import print_note

if TYPE_CHECKING:
    from omnispool.settings import Settings


def _start() -> "Settings":
    """Checks the settings and the database. If Postgres is down, the component starts anyway."""
    from contextlib import closing, suppress

    from omnispool.errors import Outage
    from omnispool.queue.redis_connections import connection_options
    from omnispool.runtime.logs import configure_logs
    from omnispool.settings import load_settings
    from omnispool.store.database import Database
    from omnispool_cli.schema_guard import guard_connections

    settings = load_settings()
    connection_options(settings)  # refuses a bad OMNISPOOL_REDIS_URL
    with closing(Database(settings)) as database, suppress(Outage):
        guard_connections(database)
        database.ping()
    configure_logs(settings.log_level)
    return settings


def api(
    host: Annotated[str, typer.Option(help="0.0.0.0 for every interface.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
) -> None:
    """Serve the HTTP API."""
    from omnispool_api.app import serve

    serve(_start(), host, port)


def worker(model: Annotated[str, typer.Option(help="A name from the catalogue.")]) -> None:
    """Host one model and run its jobs. SIGTERM drains."""
    from omnispool_cli.engine_install import ensure_libnuma, require_engine

    require_engine()
    ensure_libnuma()
    from omnispool_worker.main import run_worker

    run_worker(_start(), model)


def scheduler() -> None:
    """Rescue lost work, run ingestions, send webhooks and expire old data."""
    from omnispool_scheduler.main import run_scheduler

    run_scheduler(_start())


def migrate(
    bucket: Annotated[
        list[str] | None, typer.Option("--create-bucket", help="Make it if it is missing.")
    ] = None,
) -> None:
    """Bring the database's schema up to this release, and the bucket's CORS rule up to date."""
    from omnispool.errors import Outage
    from omnispool.settings import load_settings
    from omnispool.storage.objects import ObjectStore
    from omnispool.store.database import Database
    from omnispool.store.migrate import migrate as upgrade
    from omnispool_cli.narrowed_keys import report_narrowed_keys

    settings = load_settings()
    report_narrowed_keys(upgrade(Database(settings)), settings)
    for name in bucket or []:
        ObjectStore(settings).create_bucket(name)
    if settings.cors_origins:
        try:
            ObjectStore(settings).allow_uploads_from(settings.cors_origins)
        except Outage as outage:  # a service's credentials often may not change CORS rules
            print_note(
                f"Set the bucket's CORS rule yourself: see docs/customers.md. {outage}", "red"
            )
    print_note("The database is up to date.")
