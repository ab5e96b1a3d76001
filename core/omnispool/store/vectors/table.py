"""The table of vectors, which exists only where Postgres has pgvector.

It is made by `omnispool migrate`, but by no migration, since pgvector may be installed at any time.
"""

from contextlib import suppress
from uuid import UUID

from sqlalchemy import Connection, exc, text

from omnispool.errors import Code, Refusal
from omnispool.ingestions.spec import digest_of
from omnispool.store.database import Database

# `space` is one owner's vectors from one model, which is all that a search ever compares.
_CREATE = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE vectors (
        job_id text COLLATE "C" NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
        model text NOT NULL,
        number integer NOT NULL,
        space uuid NOT NULL,
        kind text NOT NULL,
        start float8 NOT NULL,
        "end" float8 NOT NULL,
        shot integer,
        embedding halfvec NOT NULL,
        text text NOT NULL,
        PRIMARY KEY (job_id, model, number)
    ) WITH (toast_tuple_target = 8160);
    CREATE INDEX vectors_by_space ON vectors (space)
"""
_EXISTS = text("SELECT to_regclass('vectors') IS NOT NULL")


def create_if_possible(connection: Connection) -> None:
    """Creates the table, unless pgvector is missing or too old, or this user may not enable it."""
    if not exists_in(connection):
        cannot = (exc.NotSupportedError, exc.ProgrammingError, exc.OperationalError)
        with suppress(*cannot), connection.begin_nested():
            connection.exec_driver_sql(_CREATE)


def exists_in(connection: Connection) -> bool:
    return bool(connection.scalar(_EXISTS))


def has_vectors(database: Database) -> bool:
    with database.transaction() as connection:
        return exists_in(connection)


def require_vectors(database: Database, param: str) -> None:
    if not has_vectors(database):
        raise Refusal(
            Code.UNSUPPORTED_OPTION,
            "`embed`, and searches by meaning or picture, need pgvector 0.8 or later in Postgres. "
            "An operator can install it, run `CREATE EXTENSION vector` as a superuser, and then "
            "run `omnispool migrate`.",
            param=param,
        )


def space_of(owner: str, weights: str) -> UUID:
    return digest_of(owner, weights)
