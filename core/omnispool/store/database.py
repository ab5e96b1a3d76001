"""Connections to Postgres."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

import psycopg
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    DateTime,
    Delete,
    Float,
    SQLColumnExpression,
    Update,
    Uuid,
    any_,
    create_engine,
    event,
    exc,
    func,
    literal,
    literal_column,
    select,
    text,
)
from sqlalchemy.engine import ExceptionContext

from omnispool.errors import Outage, SetupError
from omnispool.settings import Settings
from omnispool.store.database_url import connection_parameters

NEVER_SECONDS = 100 * 365 * 86_400  # stands for "never" in a column that needs a date
IS_READ_ONLY = "SELECT current_setting('transaction_read_only')::boolean"

_READ_ONLY = "25006"
_ROWS_A_TRANSACTION = 2000
_SET_ALL = (
    "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) s(name, value)"
)
_ADDRESSES = re.compile(
    r"^(?:- host.*?hostaddr: \S+: )?(?:connection failed: )?"
    r"(?:connection to server .*?failed: )?(?:[A-Z]+: +)?|(?<=resolve host) '.*'"
)


def now(plus_seconds: float = 0) -> ColumnElement[datetime]:
    """Returns the database's clock as SQL. Leases use it, so hosts' clocks do not matter."""
    clock = func.statement_timestamp(type_=DateTime(timezone=True))
    return clock + timedelta(seconds=plus_seconds) if plus_seconds else clock


def seconds_since(moment: SQLColumnExpression[Any]) -> ColumnElement[float]:
    return func.date_part("epoch", now() - moment, type_=Float)


def any_of(digests: Iterable[UUID]) -> ColumnElement[Any]:
    """Returns `ANY(array)`, which is much faster than an IN with many parameters."""
    return any_(literal(list(digests), ARRAY(Uuid)))


class Database:
    """A connection pool that raises an Outage when Postgres cannot be used."""

    def __init__(self, settings: Settings, connections: int = 10, *, polling: bool = False) -> None:
        """Creates the pool, without connecting yet.

        `polling` turns on autocommit and skips the ping before each use, so a query takes one round
        trip instead of four. A dead connection then fails one query, which suits a caller that soon
        asks again anyway.
        """
        self.parameters = connection_parameters(settings.database_url.get_secret_value())
        wanted = {
            # A process that freezes in a transaction must not keep its rows locked.
            "idle_in_transaction_session_timeout": "10s",
            "statement_timeout": f"{round(1000 * settings.statement_timeout_seconds)}ms",
            "timezone": "UTC",
        }
        options = self.parameters.get("options", "")
        self._session_settings = {name: wanted[name] for name in wanted if name not in options}
        self.engine = create_engine(
            "postgresql+psycopg://",
            pool_size=connections,
            max_overflow=0,
            pool_timeout=10,
            pool_pre_ping=not polling,
            isolation_level="AUTOCOMMIT" if polling else None,
            hide_parameters=True,
            connect_args=self.parameters,
        )
        event.listen(self.engine, "connect", self._set_up_session)
        event.listen(self.engine, "handle_error", _leave_a_demoted_server)

    def _set_up_session(self, connection: psycopg.Connection, _record: object) -> None:
        """Applies the session's settings with SQL, as PgBouncer refuses them as startup options."""
        settings = self._session_settings
        connection.execute(_SET_ALL, [list(settings), list(settings.values())])
        connection.commit()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Runs one transaction. Never hold it across inference or a call to another service."""
        try:
            with self.engine.begin() as connection:
                yield connection
        except exc.TimeoutError as error:
            raise Outage("Postgres is slow: every connection to it is in use.") from error
        except exc.DBAPIError as error:
            if _is_outage(error):
                raise as_outage(error.orig) from error
            raise

    def run_alone(self, statement: str) -> None:
        """Runs a statement outside any transaction, on its own connection and with no timeout."""
        try:
            with psycopg.connect(autocommit=True, **self.parameters) as connection:
                connection.execute("SET statement_timeout = 0")
                connection.execute(statement)
        except psycopg.OperationalError as error:
            raise as_outage(error) from error

    def before_each_commit(self, callback: Callable[[], None]) -> None:
        """Registers a callback, which runs in the committing thread just before each commit."""
        event.listen(self.engine, "commit", lambda _connection: callback())

    def ping(self) -> None:
        """Raises an Outage unless Postgres answers and takes writes."""
        with self.transaction() as connection:
            if connection.scalar(text(IS_READ_ONLY)):
                connection.invalidate()
                raise Outage("Postgres cannot be used (session is read-only).")

    def require_own_sessions(self) -> None:
        """Refuses a pooler in transaction mode, through which LISTEN does not work."""
        connect = partial(psycopg.connect, autocommit=True, **self.parameters)
        try:
            with connect() as one, connect() as other:
                first, others, second = (
                    each.execute("SELECT pg_backend_pid()").fetchone() for each in (one, other, one)
                )
        except psycopg.OperationalError as error:
            raise as_outage(error) from error
        if first == others or first != second:
            raise SetupError(
                "OMNISPOOL_DATABASE_URL leads to a pooler in transaction mode. Use session mode "
                "(in PgBouncer, `pool_mode = session`), or connect to Postgres itself."
            )

    def close(self) -> None:
        self.engine.dispose()


def change_in_batches(
    database: Database, change: Delete | Update, *conditions: ColumnElement[bool]
) -> None:
    """Updates or deletes the matching rows in many short transactions.

    The change must make a row stop matching the conditions, or this never returns.
    """
    ctid: ColumnElement[Any] = literal_column("ctid")
    batch = (
        select(ctid)
        .select_from(change.table)
        .where(*conditions)
        .limit(_ROWS_A_TRANSACTION)
        .correlate(None)
    )
    statement = change.where(ctid == any_(func.array(batch.scalar_subquery())))
    while True:
        with database.transaction() as connection:
            if not connection.execute(statement).rowcount:
                return


def as_outage(error: BaseException | None) -> Outage:
    """Returns an Outage that quotes the error without the server's addresses."""
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        causes = [error.diag.message_primary]
    else:
        first, *others = str(error).splitlines() or [type(error).__name__]
        attempts = [line for line in others if line.startswith("- host")]
        causes = [_ADDRESSES.sub("", line) for line in [first, *attempts]]
    return Outage(f"Postgres cannot be used ({'; '.join(dict.fromkeys(causes))}).")


def _state(error: BaseException | None) -> str:
    return getattr(error, "sqlstate", None) or ""


def _leave_a_demoted_server(context: ExceptionContext) -> None:
    """Discards the pool on a read-only error, so as to find the new primary after a failover."""
    if _state(context.original_exception) == _READ_ONLY:
        context.is_disconnect = True


def _is_outage(error: exc.DBAPIError) -> bool:
    # SQLSTATE class 54 means that the statement exceeded a limit, so retrying would not help.
    is_passing = isinstance(error, exc.OperationalError) and not _state(error.orig).startswith("54")
    return is_passing or error.connection_invalidated
