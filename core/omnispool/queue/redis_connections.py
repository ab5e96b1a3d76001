"""Parsing OMNISPOOL_REDIS_URL for both redis-py and Celery, whose own parser reads it otherwise."""

from typing import Any
from urllib.parse import quote, urlsplit

import redis

from omnispool.errors import SetupError
from omnispool.settings import Settings

_ADVICE = "Give a redis://, rediss:// or unix:// address that always leads to the primary."


def connection_options(settings: Settings) -> dict[str, Any]:
    """Returns the arguments of a redis-py pool. With TLS, the certificate and name are checked."""
    url = settings.redis_url.get_secret_value()
    for kind in ("Sentinel", "Cluster"):
        if kind.lower() in url.partition("://")[0] and "://" in url:
            raise SetupError(f"OMNISPOOL_REDIS_URL: Redis {kind} is not supported. {_ADVICE}")
    try:
        options: dict[str, Any] = dict(redis.connection.parse_url(url))  # type: ignore[no-untyped-call]
    except ValueError:  # its message may quote a part of the password
        raise SetupError(f"OMNISPOOL_REDIS_URL cannot be read. {_ADVICE}") from None
    # Accept the spelling in Celery's manual, "CERT_REQUIRED", where redis-py wants "required".
    if "ssl_cert_reqs" in options:
        options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    try:
        redis.ConnectionPool(**options).make_connection()  # checks the options without connecting
    except (TypeError, redis.RedisError) as error:
        raise SetupError(f"OMNISPOOL_REDIS_URL has a wrong parameter: {error}.") from None
    return options


def redis_client(settings: Settings, timeout: float) -> redis.Redis:
    timeouts: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    return redis.Redis.from_pool(redis.ConnectionPool(**timeouts | connection_options(settings)))


def broker_settings(settings: Settings) -> dict[str, Any]:
    """Returns the settings with which Celery connects as `redis_client` does."""
    options = connection_options(settings)
    database = options.get("db", 0)
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    if "path" in options:
        # For a Unix socket, Celery's transport (kombu) takes the password only from the URL.
        url = f"redis+socket://{user}:{password}@{quote(options['path'])}?virtual_host={database}"
        return {"broker_url": url}
    host = urlsplit(settings.redis_url.get_secret_value()).netloc.rpartition("@")[2]
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    uses_tls = options.get("connection_class") is redis.SSLConnection
    return {
        "broker_url": f"redis://{host or 'localhost'}/{database}",
        "broker_user": options.get("username"),
        "broker_password": options.get("password"),
        "broker_use_ssl": uses_tls and {"ssl_cert_reqs": "required"} | tls,
    }
