"""The variables that point a command or a component at a local stack."""

import json
import os
from pathlib import Path
from typing import Any

from omnispool.settings import OTHER_BUCKETS, Settings
from omnispool.storage.uris import S3Uri
from omnispool_cli.stack.state import StackState

OWN_BUCKET = "omnispool"
MEDIA_BUCKET = "media"

_REGION = "us-east-1"
# A stack does not save these settings from the user's environment. It chooses its own database,
# Redis, bucket and models, and a metrics address can serve only one process.
_NOT_KEPT = ("database_url", "redis_url", "s3_bucket", "models", "metrics_port", "metrics_host")


def users_settings() -> dict[str, str]:
    """Returns the OMNISPOOL_* settings in the environment that a stack should save."""
    names = (f"OMNISPOOL_{name.upper()}" for name in Settings.model_fields if name not in _NOT_KEPT)
    given = {name: os.environ[name] for name in names if os.environ.get(name)}
    if "OMNISPOOL_CATALOGUE" in given:
        given["OMNISPOOL_CATALOGUE"] = str(Path(given["OMNISPOOL_CATALOGUE"]).resolve())
    return given


def settings_to_keep(last_start: StackState) -> dict[str, str]:
    """Returns the user's OMNISPOOL_* settings, leaving out values that the stack itself set.

    After `eval $(omnispool env)`, the shell's bucket variables hold values from the stack's last
    start. Saving those as the user's settings would keep stale ports and sources.
    """
    given = users_settings()
    for name, value in _variables_for_buckets(last_start).items() if last_start.ports else []:
        if given.get(name) == value:
            given[name] = last_start.settings.get(name, "")
    return {name: value for name, value in given.items() if value}


def service_variables(state: StackState) -> dict[str, str]:
    """Returns the OMNISPOOL_* variables that a command or a component needs to use the stack."""
    at = {name: f"127.0.0.1:{port}" for name, port in state.ports.items()}
    variables = state.settings | {
        "OMNISPOOL_URL": url_of(state.host, state.ports["api"]),
        "OMNISPOOL_API_KEY": state.api_key,
        "OMNISPOOL_WEBHOOK_SECRET": state.webhook_secret or "",
        "OMNISPOOL_DATABASE_URL": (
            f"postgresql://omnispool:{state.postgres_password}@{at['postgres']}/postgres"
        ),
        "OMNISPOOL_REDIS_URL": f"redis://:{state.redis_password}@{at['redis']}/0",
        "OMNISPOOL_S3_BUCKET": OWN_BUCKET,
        "OMNISPOOL_MODELS": ",".join(state.models),
        **_variables_for_buckets(state),
    }
    return {name: value for name, value in variables.items() if value}


def aws_variables(state: StackState) -> dict[str, str]:
    """Returns the AWS_* variables that point programs such as `aws` at the stack's own S3."""
    return {
        "AWS_ENDPOINT_URL": url_of("127.0.0.1", state.ports["s3"]),
        "AWS_ACCESS_KEY_ID": state.s3_access_key,
        "AWS_SECRET_ACCESS_KEY": state.s3_secret_key,
        "AWS_DEFAULT_REGION": _REGION,
    }


def url_of(host: str, port: int) -> str:
    """Returns the URL at which this machine reaches a server that listens on the host and port."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _variables_for_buckets(state: StackState) -> dict[str, str]:
    """Returns the variables that say where each bucket is, and which may be read and written.

    Every bucket is in the stack's own S3, except those of `--source` and of OMNISPOOL_BUCKETS.
    """
    buckets: dict[str, Any] = {S3Uri.parse(source).bucket: {} for source in state.sources}
    buckets |= json.loads(state.settings.get("OMNISPOOL_BUCKETS", "{}"))
    buckets.pop(OWN_BUCKET, None)
    buckets[OTHER_BUCKETS] = {
        "endpoint_url": url_of("127.0.0.1", state.ports["s3"]),
        "region": _REGION,
        "access_key_id": state.s3_access_key,
        "secret_access_key": state.s3_secret_key,
    }
    # Allow all of the stack's `media` bucket, unless one of the user's own buckets has that name.
    media = f"s3://{MEDIA_BUCKET}"
    sources = [
        media,
        *state.sources,
        *state.settings.get("OMNISPOOL_ALLOWED_SOURCES", "").split(","),
    ]
    sources = [source for source in sources if source != media or MEDIA_BUCKET not in buckets]
    outputs = state.settings.get("OMNISPOOL_ALLOWED_OUTPUTS")
    return {
        "OMNISPOOL_BUCKETS": json.dumps(buckets),
        "OMNISPOOL_ALLOWED_SOURCES": _joined(sources),
        "OMNISPOOL_ALLOWED_OUTPUTS": _joined([outputs, *state.sources]) if outputs else "",
    }


def _joined(lists: list[str]) -> str:
    return ",".join(dict.fromkeys(filter(None, ",".join(lists).split(","))))
