"""Streaming a job's progress, segments and answer to clients, each segment once and in order.

While the job runs, segments come from what its workers have saved, and afterwards from its result.
Speaker labelling may cut the result's segments differently, so a client's position is counted in
characters and not in segments.
"""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any, Literal, TypeVar

from omnispool.errors import Code, Outage, Refusal
from omnispool.schemas.jobs import AnswerDelta, JobProgress, JobSummary
from omnispool.schemas.results import Result
from omnispool.store.database import Database
from omnispool.store.jobs.segments import JobSoFar, Place, read_so_far
from omnispool.store.keys import ApiKey, is_revoked
from omnispool.store.usage import count_streamed
from omnispool_api.http.draining import RESTARTING
from omnispool_api.http.threads import from_database
from omnispool_api.jobs.answer_streams import CHOICES, AnswerPosition, DraftReader, render_choices
from omnispool_api.jobs.notifications import JobNotifications
from omnispool_api.jobs.results import Results

T = TypeVar("T")

# An event's id is `reset_count * _IDS_BETWEEN_RESETS + characters_sent`, where `reset_count` is how
# often the job's transcript has started over. A client resumes from its last id.
_IDS_BETWEEN_RESETS = 10**10
# All streams together run at most this many database reads at once, to leave most threads and
# connections to other requests.
_READS_AT_ONCE = 2
_OUTAGE_PAUSE_SECONDS = 1
_SEGMENTS_AT_ONCE = 100


@dataclass(frozen=True)
class StreamEvent:
    """A server-sent event whose data is JSON. Only `segment` and `reset` have an id."""

    name: Literal["progress", "segment", "reset", "delta", "end"]
    data: str
    id: int | None = None


@dataclass(frozen=True)
class _Page:
    so_far: JobSoFar
    # Each pair is a segment's text length, not counting whitespace, and the segment as JSON.
    segments: list[tuple[int, str]]


def _delta_events(deltas: list[AnswerDelta]) -> list[StreamEvent]:
    return [StreamEvent("delta", delta.model_dump_json()) for delta in deltas]


def _length(text: str) -> int:
    return max(1, len("".join(text.split())))


def _render_segments(result_json: str) -> bytes:
    """Renders one line for each segment of a result: its length, a space and its JSON."""
    segments = Result.model_validate_json(result_json).segments
    return "".join(f"{_length(each.text)} {each.model_dump_json()}\n" for each in segments).encode()


def _rendered_segments(rendered: bytes) -> Iterator[tuple[int, str]]:
    for line in BytesIO(rendered):
        length, _, segment = line.rstrip(b"\n").partition(b" ")
        yield int(length), segment.decode()


class _Position:
    """Tracks a stream's position in the transcript, so that no segment is sent twice.

    After a client reconnects, reading starts at the beginning and skips the text already sent.
    """

    def __init__(self, last_event_id: int) -> None:
        self.reset_count, self._sent = divmod(last_event_id, _IDS_BETWEEN_RESETS)
        self.place, self._read = Place(), 0

    def reset(self, reset_count: int) -> list[StreamEvent]:
        """Starts over, and returns a `reset` event if the client must discard its text."""
        had_text = self._sent > 0
        self.reset_count, self._sent = reset_count, 0
        self.rewind()
        return [StreamEvent("reset", "{}", reset_count * _IDS_BETWEEN_RESETS)] if had_text else []

    def rewind(self) -> None:
        """Goes back to the first segment. `events` then skips what the client already has."""
        self.place, self._read = Place(), 0

    def events(self, segments: Iterable[tuple[int, str]]) -> list[StreamEvent]:
        """Takes the next segments, and returns an event for each that the client lacks."""
        events = []
        for length, segment in segments:
            self._read += length
            if self._read > self._sent:
                self._sent = self._read
                event_id = self.reset_count * _IDS_BETWEEN_RESETS + self._sent
                events.append(StreamEvent("segment", segment, event_id))
        return events


class JobStreams:
    """Serves an API process's streams. It reads Postgres only when notified of a change."""

    def __init__(
        self,
        database: Database,
        notifications: JobNotifications,
        results: Results,
        stopping: asyncio.Event,
        most_for_an_owner: int,
    ) -> None:
        self._stopping, self._most_for_an_owner = stopping, most_for_an_owner
        self._open: Counter[str] = Counter()  # by owner
        self._database, self._notifications, self._results = database, notifications, results
        self._reads: dict[Hashable, asyncio.Task[_Page]] = {}
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)
        self._drafts = DraftReader(database)

    def check_room(self, key: ApiKey) -> None:
        if self._open[key.owner] >= self._most_for_an_owner:
            message = (
                f"An owner may have {self._most_for_an_owner} streams open "
                "(OMNISPOOL_MAX_STREAMS). Close some, or use webhooks."
            )
            raise Refusal(Code.RATE_LIMITED, message, status=429, retry_after=5)

    async def follow(
        self, key: ApiKey, job_id: str, last_event_id: int = 0
    ) -> AsyncGenerator[list[StreamEvent]]:
        """Yields batches of events until `end`, and waits out outages.

        Raises a Refusal if the job is deleted or the key is revoked, and an Outage when the API
        shuts down.
        """
        self.check_room(key)  # concurrent requests may all have passed the route's check
        self._open[key.owner] += 1
        try:
            async with aclosing(self._follow(key, job_id, last_event_id)) as stream:
                async for events in stream:
                    yield events
        finally:
            self._open -= Counter([key.owner])

    async def _follow(
        self, key: ApiKey, job_id: str, last_event_id: int
    ) -> AsyncGenerator[list[StreamEvent]]:
        position, answer, shown = _Position(last_event_id), AnswerPosition(), None
        # Subscribe before the first read, so that no notification falls between the two.
        with self._notifications.watch(job_id, advances=True) as may_have_changed:
            while True:
                may_have_changed.clear()
                page = await through_outage(partial(self._read, key, job_id, position.place))
                job, reset_count = page.so_far.job, page.so_far.reset_count
                if reset_count != position.reset_count:
                    yield position.reset(reset_count)
                    continue
                events = position.events(page.segments)
                position.place = page.so_far.next_place
                if not job.ended and shown != (job.status, job.progress):
                    shown = (job.status, job.progress)
                    progress = JobProgress(status=job.status, progress=job.progress)
                    events.append(StreamEvent("progress", progress.model_dump_json()))
                yield events
                if page.so_far.has_more:
                    continue
                if job.ended:
                    break
                if self._stopping.is_set():
                    raise Outage(RESTARTING)
                # While only the partial answer changes, which it does many times a second, send its
                # new text without reading the whole job again.
                while may_have_changed.is_only_of_drafts:
                    may_have_changed.clear()
                    if job.token_stream:
                        read = partial(self._drafts.read, (job_id, answer.last_row))
                        yield _delta_events(answer.after_pieces(await through_outage(read)))
                    await may_have_changed.wait()
        if job.status == "succeeded":
            async for events in self._rest_of_result(job, position):
                yield events
            if job.task == "ask":
                rendered = await through_outage(
                    partial(self._results.rendered, job, render_choices)
                )
                yield _delta_events(answer.after_result(CHOICES.validate_json(rendered)))
        yield [StreamEvent("end", job.model_dump_json())]

    async def _rest_of_result(
        self, job: JobSummary, position: _Position
    ) -> AsyncGenerator[list[StreamEvent]]:
        rendered = await through_outage(partial(self._results.rendered, job, _render_segments))
        segments = _rendered_segments(rendered)
        position.rewind()
        while some := list(islice(segments, _SEGMENTS_AT_ONCE)):
            events = position.events(some)
            await self._results.pace(job.owner, sum(len(event.data) for event in events))
            yield events

    async def _read(self, key: ApiKey, job_id: str, place: Place) -> _Page:
        """Reads the next page. Streams with the same API key, job and position share one query."""
        same = (key.id, job_id, place, self._notifications.count)
        if same not in self._reads:
            self._reads[same] = asyncio.create_task(self._read_in_turn(key, job_id, place))
            self._reads[same].add_done_callback(lambda _: self._reads.pop(same))
        return await asyncio.shield(self._reads[same])

    async def _read_in_turn(self, key: ApiKey, job_id: str, place: Place) -> _Page:
        async with self._reading:
            return await from_database(_read_page, self._database, key, job_id, place)


def _read_page(database: Database, key: ApiKey, job_id: str, place: Place) -> _Page:
    if key.has_expired or is_revoked(database, key.id):
        raise Refusal(
            Code.UNAUTHORIZED, "This API key has been revoked or has expired.", status=401
        )
    so_far = read_so_far(database, job_id, key.visible_owner, place)
    if so_far.segments:
        last_end = max(segment["end"] for segment in so_far.segments)
        count_streamed(database, job_id, last_end - (so_far.job.start or 0))
    return _Page(so_far, [(_length(each["text"]), _as_json(each)) for each in so_far.segments])


def _as_json(value: dict[str, Any]) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


async def through_outage(call: Callable[[], Awaitable[T]]) -> T:
    """Retries the call through outages, since a stream that has begun cannot answer 503."""
    while True:
        try:
            return await call()
        except Outage:
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
