"""A private Redis and a private S3 (SeaweedFS)."""

import json
from pathlib import Path

import redis as redis_client

from omnispool.errors import Outage
from omnispool.storage.objects import ObjectStore
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.environment import MEDIA_BUCKET, OWN_BUCKET
from omnispool_cli.stack.folder import DataFolder


def redis(folder: DataFolder, programs: Path) -> Component:
    """Returns the component that runs Redis."""
    state, data = folder.load(), folder.path / "redis"
    data.mkdir(mode=0o700, exist_ok=True)
    # In a file, because any user can read a command line.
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


def s3(folder: DataFolder, programs: Path, objects: ObjectStore) -> Component:
    """Returns the component that runs SeaweedFS. It is ready once its buckets exist."""
    state, data = folder.load(), folder.path / "s3"
    data.mkdir(mode=0o700, exist_ok=True)
    identity = {
        "name": "omnispool",
        "credentials": [{"accessKey": state.s3_access_key, "secretKey": state.s3_secret_key}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    options: dict[str, object] = {
        "dir": data,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3": "true",
        "s3.config": folder.write_private("s3.json", json.dumps({"identities": [identity]})),
        "s3.port.iceberg": 0,
        "s3.iam": "false",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 10_000,
        "volume.minFreeSpace": "200MiB",
        "volume.preStopSeconds": 0,
    }
    for server in ("s3", "master", "volume", "filer"):
        options[f"{server}.port"] = state.ports[server]
        options[f"{server}.port.grpc"] = state.ports[f"{server}.grpc"]
    # Without these, its inner HTTP ports would hand any local user the data.
    signed = ("JWT_SIGNING", "JWT_SIGNING_READ", "JWT_FILER_SIGNING", "JWT_FILER_SIGNING_READ")
    environment = {f"WEED_{name}_KEY": state.s3_signing_key for name in signed}

    def is_ready() -> bool:
        try:
            objects.create_bucket(OWN_BUCKET)
            objects.create_bucket(MEDIA_BUCKET)
            objects.check_round_trip()
        except Outage:
            return False
        return True

    flags = [f"-{name}={value}" for name, value in options.items()]
    command = [str(programs / "bin/weed"), "-logtostderr=true", "server", *flags]
    return Component("S3", command, folder.logs / "s3.log", is_ready, environment)
