"""Reading OMNISPOOL_DATABASE_URL into libpq's parameters."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import exc, make_url

from omnispool.errors import SetupError

_DEFAULTS: dict[str, Any] = {
    # Without these, a server that vanishes leaves its connections hanging for many minutes.
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    # This picks the primary among several hosts, and refuses a server that is read-only.
    "target_session_attrs": "read-write",
}


def connection_parameters(url: str) -> dict[str, Any]:
    """Returns libpq's parameters. Those in the URL override the defaults."""
    try:
        parameters = _DEFAULTS | _written_in(url)
        make_conninfo(**parameters)
        for host in parameters.get("host", "").split(","):
            _check_host(host)
    except (exc.ArgumentError, psycopg.ProgrammingError, ValueError):
        # The original error is dropped, since it may quote the password.
        raise SetupError(
            "OMNISPOOL_DATABASE_URL should look like postgresql://user:password@host/database, "
            "with %40 for an @ in the password, and only libpq's parameters after a `?`."
        ) from None
    return parameters


def _check_host(host: str) -> None:
    if not host.startswith(("/", "@")):  # these prefixes mean a Unix socket
        host.encode("idna")
        if "@" in host:
            raise ValueError("this is the rest of a password")


def _written_in(url: str) -> dict[str, Any]:
    try:
        parsed = make_url(url).set(drivername="postgresql+psycopg")
        return dict(parsed.get_dialect()().create_connect_args(parsed)[1])
    except ValueError:  # only libpq can parse several hosts with ports, as in `a:5432,b:5432`
        return conninfo_to_dict(url)
