"""The Redis server of a local stack."""

from pathlib import Path

import redis as redis_client

from omnispool_cli.stack.component import Component
from omnispool_cli.stack.folder import DataFolder


def redis(folder: DataFolder, programs: Path) -> Component:
    state, data = folder.load(), folder.path / "redis"
    data.mkdir(mode=0o700, exist_ok=True)
    # The password goes in a file, because any user of the machine can read a command line.
    config = folder.write_private("redis.conf", f"requirepass {state.redis_password}\n")
    options = {
        "bind": "127.0.0.1",
        "port": state.ports["redis"],
        "dir": data,
        "appendonly": "yes",
        "save": "",
        "maxmemory-policy": "noeviction",
    }
    url = folder.environment()["OMNISPOOL_REDIS_URL"]

    def is_ready() -> bool:
        try:
            with redis_client.Redis.from_url(url, socket_timeout=1) as client:
                return bool(client.ping())
        except redis_client.RedisError:
            return False

    arguments = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
    command = [str(programs / "bin/redis-server"), str(config), *arguments]
    return Component("Redis", command, folder.logs / "redis.log", is_ready)
