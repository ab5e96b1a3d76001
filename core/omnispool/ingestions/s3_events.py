"""Reading S3's event notifications: as S3 and MinIO send them, or by way of SNS or EventBridge."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_plus

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_json
from omnispool.storage.uris import MAX_KEY_BYTES, S3Uri
from omnispool.text import UNSTORABLE


def read_events(message: Any) -> list[list[S3Uri]]:
    """Returns, for each event in the message, the URIs at which there may be a new object.

    An event's other details, such as the ETag, are ignored, since events repeat and arrive out of
    order.
    """
    try:
        if "Records" not in message and "Message" in message:
            message = parse_json(message["Message"], "Message")
        if message.get("Event") == "s3:TestEvent":
            return [[]]
        if "detail" in message:
            return [list(_from_eventbridge(message))]
        return [list(_from_record(record)) for record in message["Records"]]
    except (KeyError, TypeError, AttributeError):
        raise Refusal(
            Code.INVALID_REQUEST,
            "This is not an S3 event notification. Each of its `Records` needs `s3.bucket.name` "
            "and `s3.object.key`.",
            param="Records",
        ) from None


def _from_record(record: Any) -> Iterator[S3Uri]:
    name = record.get("eventName", "")
    if not name.removeprefix("s3:").startswith(("ObjectRemoved", "LifecycleExpiration")):
        yield from _addresses(record["s3"], unquote_plus(record["s3"]["object"]["key"]))


def _from_eventbridge(event: Any) -> Iterator[S3Uri]:
    if event.get("detail-type") != "Object Deleted":
        # AWS does not document whether EventBridge URL-encodes keys, so try both forms. Looking up
        # an object that does not exist is harmless.
        key = event["detail"]["object"]["key"]
        yield from _addresses(event["detail"], *{key, unquote_plus(key)})


def _addresses(detail: Any, *keys: str) -> Iterator[S3Uri]:
    for key in keys:
        if 0 < len(key.encode()) <= MAX_KEY_BYTES and not UNSTORABLE.search(key):
            yield S3Uri(str(detail["bucket"]["name"]), key)
