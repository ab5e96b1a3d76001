"""Reading a job's server-sent events, across lost connections."""

import json
from collections.abc import Iterator

from httpx_sse import EventSource, ServerSentEvent

from omnispool.client.transport import RETRIED_STATUSES, Transport
from omnispool.errors import Outage, Refusal

_LONGEST_PAUSE_SECONDS = 60


def read_events(http: Transport, path: str) -> Iterator[ServerSentEvent]:
    """Yields each event once, up to `end`. Raises if the stream stays lost, or sends an error."""
    headers: dict[str, str] = {}
    failures = 0
    while True:
        try:
            with http.stream(path, headers) as reply:
                for event in EventSource(reply).iter_sse():
                    failures = 0
                    if event.event == "error":
                        error = json.loads(event.data)["error"]
                        raise Refusal(error["code"], error["message"])
                    if event.id:
                        headers = {"Last-Event-ID": event.id}
                    yield event
                    if event.event == "end":
                        return
            raise Outage("The stream was closed before the job's end.")
        except (Outage, Refusal) as error:
            is_passing = isinstance(error, Outage) or error.status in RETRIED_STATUSES
            if not is_passing or failures == http.retries:
                raise
            asked = error.retry_after if isinstance(error, Refusal) else None
            http.sleep(min(asked or 0.25 * 2**failures, _LONGEST_PAUSE_SECONDS))
            failures += 1
