"""Connections to Postgres."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    DateTime,
    Uuid,
    any_,
    create_engine,
    exc,
    func,
    literal,
    make_url,
    text,
)

from omnispool.errors import Outage, SetupError
from omnispool.settings import Settings

# Without these, a server that vanishes leaves its connections hanging for many minutes.
CONNECTION_OPTIONS = {
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
# A process that freezes in a transaction must not keep its rows locked.
_SESSION_OPTIONS = "-c idle_in_transaction_session_timeout=10s -c timezone=UTC"


def now(plus_seconds: float = 0) -> ColumnElement[datetime]:
    """Returns the database's clock. Leases and delays are measured on no other."""
    clock = func.statement_timestamp(type_=DateTime(timezone=True))
    return clock + timedelta(seconds=plus_seconds) if plus_seconds else clock


def any_of(digests: Iterable[UUID]) -> ColumnElement[Any]:
    """Returns an ANY to compare a column with. One array is much quicker than many parameters."""
    return any_(literal(list(digests), ARRAY(Uuid)))


class Database:
    """Holds a pool of connections, and turns their failures into an Outage."""

    def __init__(self, settings: Settings, connections: int = 10, *, polling: bool = False) -> None:
        """With `polling`, each statement is a transaction, and a dead connection fails it once.

        That takes one round trip in place of four, for a caller that soon asks again anyway.
        """
        try:
            url = make_url(settings.database_url.get_secret_value())
        except (exc.ArgumentError, ValueError):
            raise SetupError(
                "OMNISPOOL_DATABASE_URL should look like postgresql://user:password@host/database"
            ) from None
        self.libpq_url = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            pool_size=connections,
            max_overflow=0,
            pool_timeout=10,
            pool_pre_ping=not polling,
            isolation_level="AUTOCOMMIT" if polling else None,
            hide_parameters=True,
            connect_args={
                **CONNECTION_OPTIONS,
                "options": f"{_SESSION_OPTIONS} {url.query.get('options', '')}",
            },
        )

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Runs one transaction. Never hold it across inference or a call to another service."""
        try:
            with self.engine.begin() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if _is_outage(error):
                cause = type(getattr(error, "orig", error)).__name__
                raise Outage(f"Postgres cannot be reached ({cause}).") from error
            raise

    def ping(self) -> None:
        """Raises an Outage unless Postgres answers."""
        with self.transaction() as connection:
            connection.execute(text("SELECT 1"))

    def close(self) -> None:
        """Closes the pool."""
        self.engine.dispose()


def _is_outage(error: exc.SQLAlchemyError) -> bool:
    if not isinstance(error, exc.DBAPIError) or error.connection_invalidated:
        return True
    state = getattr(error.orig, "sqlstate", None) or ""
    if state == "25006":  # read-only, as during a failover
        return True
    # Class 54 says that one statement was too large, which waiting will not mend.
    return isinstance(error, exc.OperationalError) and not state.startswith("54")
