"""Passing S3's events from an SQS queue on to the watches that they concern."""

import re
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import boto3
import structlog
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from omnispool.errors import Outage, Refusal
from omnispool.ingestions.s3_events import read_events
from omnispool.jobs.validation import parse_json
from omnispool.storage.uris import S3Uri
from omnispool.store.database import Database
from omnispool.store.ingestions.notifications import notify_all_watches

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

log = structlog.get_logger()

_WAIT_SECONDS = 20  # the longest that SQS allows
_REGION_IN_HOST = re.compile(r"(?:^|\.)sqs(?:-fips)?\.([a-z0-9-]+)\.")


class EventQueue:
    """Reads one SQS queue, a few messages on each call.

    A message is deleted only once its objects are recorded in Postgres, so a crash loses no event.
    """

    def __init__(self, database: Database, url: str) -> None:
        self._database, self._url = database, url

    def __call__(self) -> bool:
        try:
            messages = self._sqs.receive_message(
                QueueUrl=self._url, MaxNumberOfMessages=10, WaitTimeSeconds=_WAIT_SECONDS
            ).get("Messages", [])
            if messages:
                notify_all_watches(
                    self._database, {u for m in messages for u in _objects(m["Body"])}
                )
                self._sqs.delete_message_batch(
                    QueueUrl=self._url,
                    Entries=[
                        {"Id": str(number), "ReceiptHandle": message["ReceiptHandle"]}
                        for number, message in enumerate(messages)
                    ],
                )
        except (BotoCoreError, ClientError) as error:
            raise Outage(f"The queue {self._url} cannot be read: {error}") from error
        return bool(messages)

    @cached_property
    def _sqs(self) -> "SQSClient":
        url, session = urlsplit(self._url), boto3.Session()
        # Fail instead of caching a client without credentials, since it would never find any later.
        if session.get_credentials() is None:
            raise NoCredentialsError
        region = _REGION_IN_HOST.search(url.netloc)
        return session.client(
            "sqs",
            region_name=region[1] if region else session.region_name or "us-east-1",
            endpoint_url=f"{url.scheme}://{url.netloc}",
            config=Config(connect_timeout=5, read_timeout=_WAIT_SECONDS + 10),
        )


def _objects(body: str) -> list[S3Uri]:
    try:
        return [uri for event in read_events(parse_json(body)) for uri in event]
    except Refusal as refusal:
        log.warning("dropping a message that is not an S3 event", error=refusal)
        return []
