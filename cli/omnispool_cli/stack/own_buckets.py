"""The user's own buckets, which a local stack reaches with the user's own AWS settings."""

import os
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from omnispool.errors import SetupError
from omnispool.settings import Settings
from omnispool.storage.aws_clients import S3Clients
from omnispool.storage.uris import S3Uri
from omnispool_cli.stack.environment import OWN_BUCKET
from omnispool_cli.stack.state import StackState

_SIGNS_OF_AWS = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


def parse_sources(arguments: list[str]) -> list[str]:
    """Checks each value of --source, and returns them with a final slash."""
    for argument in arguments:
        bucket = S3Uri.parse(argument).bucket
        if not argument.startswith("s3://") or not bucket or "," in argument:
            raise SetupError(f"Write --source as s3://bucket/prefix/, with no comma: {argument!r}")
        if bucket == OWN_BUCKET:
            raise SetupError(f"A --source cannot be in a bucket named {OWN_BUCKET}, as ours is.")
    return [argument.removesuffix("/") + "/" for argument in arguments]


def check_sources(state: StackState, settings: Settings) -> None:
    """Raises a SetupError, in AWS's own words, unless each source can be listed."""
    if state.sources and _shell_has_our_key(state):
        raise SetupError(
            "This shell's AWS_* are the local stack's, from `omnispool env`, so --source cannot "
            "use yours. Start from a new shell."
        )
    clients = S3Clients(settings, read_timeout=10)
    for bucket, prefix in map(S3Uri.parse, state.sources):
        try:
            clients.of(bucket).list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
        except (BotoCoreError, ClientError, ValueError) as error:
            message = f"s3://{bucket}/{prefix} cannot be listed with your AWS settings: {error}"
            raise SetupError(message) from None


def note_about_buckets(state: StackState) -> str | None:
    """Returns a note on which S3 the stack uses, if the user might expect another."""
    if state.sources:
        return f"Jobs read and write {', '.join(state.sources)} with your own AWS settings."
    has_own = any(map(os.environ.get, _SIGNS_OF_AWS)) or Path("~/.aws").expanduser().is_dir()
    if has_own and not _shell_has_our_key(state):
        return (
            "s3:// addresses mean this stack's own store, and not the one in your AWS settings. "
            "For a bucket of yours, add: --source s3://bucket/prefix/"
        )
    return None


def _shell_has_our_key(state: StackState) -> bool:
    return os.environ.get("AWS_ACCESS_KEY_ID") == state.s3_access_key
