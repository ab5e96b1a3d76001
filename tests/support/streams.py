"""A job's server-sent events, read with a library that is not ours."""

from httpx_sse import connect_sse


def events_of(http, job_id, last_event_id=None):
    headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
    with connect_sse(http, "GET", f"/v1/jobs/{job_id}/stream", headers=headers) as source:
        source.response.raise_for_status()
        yield from source.iter_sse()


def text_in(events):
    return " ".join(event.json()["text"] for event in events if event.event == "segment")


def until_text(events):
    """Reads up to the first segment, and returns what came."""
    seen = []
    for event in events:
        seen.append(event)
        if event.event == "segment":
            return seen
    raise AssertionError(f"The stream ended without text: {seen}")
