"""Keeping a component from working on any schema but its own release's.

A check at the start would not be enough. A component also starts while Postgres is down, so that
the API can answer 503 and pass its liveness probe, and a database can be migrated or restored while
a component runs. So each new connection is checked before anything else is sent on it.
"""

import os
from functools import cache

import psycopg
from sqlalchemy import Pool, event

from omnispool.errors import SetupError
from omnispool.store.database import Database
from omnispool.store.migrate import require_own_revision
from omnispool_cli.terminal import print_error


def guard_connections(database: Database) -> None:
    """Makes this process exit on connecting to a wrong schema, or a pooler in transaction mode."""
    # The check for a pooler opens two extra connections, so `cache` skips it once it has passed.
    require_own_sessions = cache(database.require_own_sessions)

    @event.listens_for(Pool, "connect")
    def check(connection: psycopg.Connection[tuple[str]], _record: object) -> None:
        try:
            require_own_sessions()
            require_own_revision(_revision(connection))
        except SetupError as error:
            # Exit at once, since most callers would catch an exception and connect again. No clean
            # shutdown is needed, as nothing may be written to this database.
            print_error(error)
            os._exit(1)


def _revision(connection: psycopg.Connection[tuple[str]]) -> str | None:
    try:
        with connection.transaction():
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    return row[0] if row else None
