"""One reading of OMNISPOOL_REDIS_URL, for our own client and for kombu, which has another."""

from typing import Any
from urllib.parse import urlsplit

import redis
from kombu.transport.redis import Channel

from omnispool.errors import SetupError
from omnispool.settings import Settings

_ADVICE = "Give a redis://, rediss:// or unix:// address that always leads to the primary."


class _OnlyToAPrimary(redis.connection.AbstractConnection):
    """Hangs up on a server that has been demoted, so that its address is looked up again."""

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().read_response(*args, **kwargs)
        except redis.ReadOnlyError as error:
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(str(error)) from error


def connection_options(settings: Settings) -> dict[str, Any]:
    """Returns the arguments of a pool. With TLS, the certificate and its name are checked."""
    url = settings.redis_url.get_secret_value()
    for kind in ("Sentinel", "Cluster"):
        if kind.lower() in url.partition("://")[0] and "://" in url:
            raise SetupError(f"OMNISPOOL_REDIS_URL: Redis {kind} is not supported. {_ADVICE}")
    try:
        options: dict[str, Any] = dict(redis.connection.parse_url(url))  # type: ignore[no-untyped-call]
    except ValueError:  # its message may quote a part of the password
        raise SetupError(f"OMNISPOOL_REDIS_URL cannot be read. {_ADVICE}") from None
    if "ssl_cert_reqs" in options:  # Celery's manual writes CERT_REQUIRED
        options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    kind_of_socket = options.pop("connection_class", redis.Connection)
    try:
        kind_of_socket(**options)
    except (TypeError, redis.RedisError) as error:
        raise SetupError(f"OMNISPOOL_REDIS_URL has a wrong parameter: {error}.") from None
    bases = (_OnlyToAPrimary, kind_of_socket)
    return options | {"connection_class": type(kind_of_socket.__name__, bases, {})}


def address_for_logs(settings: Settings) -> str:
    """Returns a URL for Celery, which only ever shows it."""
    host = urlsplit(settings.redis_url.get_secret_value()).netloc.rpartition("@")[2]
    return f"redis://{host or 'localhost'}"


def redis_client(settings: Settings, timeout: float) -> redis.Redis:
    """Returns a client with a pool of its own."""
    timeouts: dict[str, Any] = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
    return redis.Redis.from_pool(redis.ConnectionPool(**timeouts | connection_options(settings)))


def channel_class(settings: Settings) -> type[Any]:
    """Returns kombu's channel, connecting as `redis_client` does."""
    options = connection_options(settings)
    our_connection = options.pop("connection_class")

    class OurChannel(Channel):  # type: ignore[misc]
        connection_class = our_connection

        def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
            parameters: dict[str, Any] = super()._connparams(asynchronous)
            if "path" in options:
                for name in ("host", "port", "socket_keepalive", "socket_keepalive_options"):
                    del parameters[name]
            return parameters | options

    return OurChannel
