"""Reading a job's server-sent events, across lost connections."""

import json
from collections.abc import Iterator

from httpx_sse import EventSource, ServerSentEvent

from omnispool.client.transport import OutageBackoff, Transport
from omnispool.errors import Outage, Refusal


def read_events(http: Transport, path: str) -> Iterator[ServerSentEvent]:
    """Yields each event once, up to the event `end`, and reconnects when the connection is lost.

    Raises if the server sends an `error` event, or stays unreachable for too long.
    """
    headers: dict[str, str] = {}
    backoff = OutageBackoff(http)
    while True:
        try:
            with http.stream(path, headers) as reply:
                for event in EventSource(reply).iter_sse():
                    backoff.reset()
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
            backoff.pause_or_raise(error)
