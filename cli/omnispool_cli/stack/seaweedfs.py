"""The S3 server of a local stack, which is SeaweedFS."""

import json
import ssl
import subprocess
import time
from pathlib import Path

import httpx
import jwt

from omnispool.errors import Outage
from omnispool.storage.objects import ObjectStore
from omnispool_cli.stack.certificate import new_key_and_certificate
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.environment import MEDIA_BUCKET, OWN_BUCKET
from omnispool_cli.stack.folder import DataFolder
from omnispool_cli.stack.seaweedfs_log import without_object_names
from omnispool_cli.stack.state import LOOPBACK, StackState

# Mutual TLS is turned on in these sections of SeaweedFS's security.toml. The public S3 port is left
# out, since it checks S3 access keys.
_MUTUAL_TLS = (
    *("GRPC_MASTER", "GRPC_VOLUME", "GRPC_FILER", "GRPC_S3", "GRPC_CLIENT"),
    *("HTTPS_MASTER", "HTTPS_VOLUME", "HTTPS_FILER", "HTTPS_CLIENT"),
)
_SIGNED = ("JWT_SIGNING", "JWT_SIGNING_READ", "JWT_FILER_SIGNING", "JWT_FILER_SIGNING_READ")


def _security_variables(state: StackState, certificate: Path) -> dict[str, str]:
    """Returns the settings that require mutual TLS and signed tokens on SeaweedFS's inner ports.

    Every user of the machine can reach those ports. Tokens alone would not close them, since gRPC
    asks for none and the master gives them to anyone.
    """
    files = [f"{section}_{file}" for section in _MUTUAL_TLS for file in ("CERT", "KEY", "CA")]
    return {
        **{f"WEED_{name}": str(certificate) for name in [*files, "GRPC_CA"]},
        **{f"WEED_{name}_KEY": state.s3_signing_key for name in _SIGNED},
        "WEED_HTTPS_CLIENT_ENABLED": "true",
    }


def _keep_empty_folders(state: StackState, certificate: Path, bucket: str) -> None:
    """Turns off SeaweedFS's cleaner of empty folders for a bucket.

    In version 4.18 the cleaner can delete an object that has just been put in an empty folder.
    """
    token = jwt.encode({"exp": time.time() + 60}, state.s3_signing_key, "HS256")
    tls = ssl.create_default_context(cafile=certificate)
    tls.load_cert_chain(certificate)
    httpx.put(
        f"https://{LOOPBACK}:{state.ports['filer']}/buckets/{bucket}?tagging",
        headers={"Authorization": f"Bearer {token}", "Seaweed-X-Amz-Allow-Empty-Folders": "true"},
        verify=tls,
        trust_env=False,
    ).raise_for_status()


def _has_flag(weed: Path, name: str) -> bool:
    usage = subprocess.run([weed, "server", "-h"], capture_output=True, text=True, check=False)
    return f"-{name} " in usage.stdout + usage.stderr


def s3(folder: DataFolder, programs: Path, objects: ObjectStore) -> Component:
    """Returns the component that runs SeaweedFS. It is ready once its buckets exist.

    After a restart it holds back writes for another 15 s (its topology's warm-up). Workers load
    their models meanwhile, and are ready only once they have written an object.
    """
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
    weed, has_cleaner_fix = (
        programs / "bin/weed",
        not any(programs.glob("conda-meta/seaweedfs-4.18-*")),
    )
    if has_cleaner_fix and _has_flag(weed, "s3.port.lance"):
        options["s3.port.lance"] = 0
    certificate = folder.write_private("s3.pem", new_key_and_certificate())

    def is_ready() -> bool:
        try:
            for bucket in (OWN_BUCKET, MEDIA_BUCKET):
                objects.create_bucket(bucket)
                if not has_cleaner_fix:
                    _keep_empty_folders(state, certificate, bucket)
        except (Outage, httpx.HTTPError):
            return False
        return True

    flags = [f"-{name}={value}" for name, value in options.items()]
    return Component(
        "S3",
        [str(weed), "-logtostderr=true", "server", *flags],
        folder.logs / "s3.log",
        is_ready,
        _security_variables(state, certificate),
        umask=0o077,  # SeaweedFS also listens on Unix sockets in /tmp, which must be private
        log_filter=without_object_names,
    )
