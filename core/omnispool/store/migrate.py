"""Migrating the database's schema, and checking that it matches this release."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select, text

from omnispool.errors import SetupError
from omnispool.store.database import Database
from omnispool.store.vectors import table as vectors

# The oldest supported major version of Postgres, which is the first to have `date_bin`.
LEAST_POSTGRES = 14
_MIGRATION_LOCK = 0x6F6D6E69


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(files("omnispool_migrations")).replace("%", "%%"))
    return config


class NarrowedKey(NamedTuple):
    """The rights that a migration has taken from a key which had them only by default."""

    id: str
    owner: str
    lost_sources: bool
    lost_outputs: bool
    lost_priority: bool
    lost_metrics: bool


def migrate(database: Database) -> list[NarrowedKey]:
    """Applies the missing migrations in one transaction."""
    with database.transaction() as connection:
        _require_version(connection)
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text("SET LOCAL statement_timeout = 0"))
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = alembic_config()
        config.attributes["connection"] = connection
        if _is_outdated(_revision(connection)):
            command.upgrade(config, "head")
        vectors.create_if_possible(connection)
    return [NarrowedKey(*row) for row in config.attributes.get("narrowed_keys", [])]


def require_migrated(database: Database) -> None:
    """Refuses any schema but this release's own."""
    with database.transaction() as connection:
        require_own_revision(_revision(connection))


def require_own_revision(revision: str | None) -> None:
    """Refuses any Alembic revision but this release's own. None stands for an empty database."""
    if _is_outdated(revision):
        raise SetupError(
            "The database's schema is not up to date. Stop every component, and run: "
            "omnispool migrate"
        )


def _require_version(connection: Connection) -> None:
    major = int((connection.dialect.server_version_info or (0,))[0])
    if major < LEAST_POSTGRES:
        raise SetupError(
            f"This is Postgres {major}, and omnispool needs {LEAST_POSTGRES} or later."
        )


def _revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


@cache  # this loads every migration script, and is called for each new connection
def _is_outdated(current: str | None) -> bool:
    """Says whether the schema needs migrating, and refuses one that a later release has made."""
    scripts = ScriptDirectory.from_config(alembic_config())
    if current not in {None, *(script.revision for script in scripts.walk_revisions())}:
        raise SetupError(
            f"The database has the schema {current}, which is a later release's. Install that "
            "release, or restore a backup from before it was migrated."
        )
    return current != scripts.get_current_head()
