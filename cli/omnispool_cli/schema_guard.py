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
    # This check opens two more connections, so it is made only until it has passed once.
    require_own_sessions = cache(database.require_own_sessions)

    @event.listens_for(Pool, "connect")
    def check(connection: psycopg.Connection[tuple[str]], _record: object) -> None:
        try:
            require_own_sessions()
            require_own_revision(_revision(connection))
        except SetupError as error:
            # Any thread may be connecting, and most would catch an exception and try again.
            # There is nothing to finish first, since nothing may be written to this database.
            print_error(error)
            os._exit(1)


def _revision(connection: psycopg.Connection[tuple[str]]) -> str | None:
    try:
        with connection.transaction():
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    return row[0] if row else None
