"""A private S3, which is SeaweedFS."""

import json
import subprocess
import time
from pathlib import Path

import httpx
import jwt

from omnispool.errors import Outage
from omnispool.storage.objects import ObjectStore
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.environment import MEDIA_BUCKET, OWN_BUCKET, url_of
from omnispool_cli.stack.folder import LOOPBACK, DataFolder, StackState


def _keep_empty_folders(state: StackState, bucket: str) -> None:
    """In 4.18, the cleaner of empty folders can take an object that has just been put in one."""
    token = jwt.encode({"exp": time.time() + 60}, state.s3_signing_key, "HS256")
    httpx.put(
        f"{url_of(LOOPBACK, state.ports['filer'])}/buckets/{bucket}?tagging",
        headers={"Authorization": f"Bearer {token}", "Seaweed-X-Amz-Allow-Empty-Folders": "true"},
        trust_env=False,
    ).raise_for_status()


def _has_flag(weed: Path, name: str) -> bool:
    usage = subprocess.run([weed, "server", "-h"], capture_output=True, text=True, check=False)
    return f"-{name} " in usage.stdout + usage.stderr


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
    weed, is_mended = programs / "bin/weed", not any(programs.glob("conda-meta/seaweedfs-4.18-*"))
    if is_mended and _has_flag(weed, "s3.port.lance"):
        options["s3.port.lance"] = 0
    # Without these, its inner HTTP ports would hand any local user the data.
    signed = ("JWT_SIGNING", "JWT_SIGNING_READ", "JWT_FILER_SIGNING", "JWT_FILER_SIGNING_READ")
    environment = {f"WEED_{name}_KEY": state.s3_signing_key for name in signed}

    def is_ready() -> bool:
        try:
            for bucket in (OWN_BUCKET, MEDIA_BUCKET):
                objects.create_bucket(bucket)
                if not is_mended:
                    _keep_empty_folders(state, bucket)
            objects.check_round_trip()
        except (Outage, httpx.HTTPError):
            return False
        return True

    flags = [f"-{name}={value}" for name, value in options.items()]
    command = [str(weed), "-logtostderr=true", "server", *flags]
    return Component("S3", command, folder.logs / "s3.log", is_ready, environment)
