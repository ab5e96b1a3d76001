"""Remembering where decoding can start in files without an index, such as MP3s.

A data set may have thousands of rows that are parts of one recording. Each would otherwise decode
it from its start.
"""

import asyncio
from bisect import bisect_right
from contextlib import aclosing
from dataclasses import dataclass, field

from cachetools import LRUCache

from omnispool_worker.media.packet_scanner import FindEntryPoints, FoundEntryPoints
from omnispool_worker.media.seeking import RUN_UP_SECONDS
from omnispool_worker.media.time_range import EntryPoint
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.sources import ObjectVersion, S3Source

_WITHOUT_AN_INDEX = ("mp3", "mp2", "mpga", "aac", "ac3", "eac3", "amr", "awb")
_FILES_REMEMBERED = 64
# If a job's `start` is earlier than this, decoding from the file's beginning is about as quick as
# scanning its packets for a place to begin.
_LEAST_START_SECONDS = 30
# A scan for entry points runs to this multiple of the job's `start`, so that later jobs on the file
# can reuse it. Each scan begins at the file's start, so rescanning for every job is slow.
_SCAN_AHEAD = 1.5


@dataclass
class _Scan:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    reached_seconds: float = 0
    points: list[EntryPoint] = field(default_factory=list)


class EntryPoints:
    def __init__(self) -> None:
        self._scans: LRUCache[ObjectVersion, _Scan] = LRUCache(_FILES_REMEMBERED)

    async def find(self, attempt: Attempt) -> EntryPoint | None:
        """Returns a point shortly before the job's `start`, if its input needs and has one."""
        start = attempt.spec.start or 0
        if attempt.work.step or len(attempt.sources) != 1 or start < _LEAST_START_SECONDS:
            return None
        source, name = attempt.sources[0], attempt.input_name(0)
        if not isinstance(source, S3Source) or name.extension not in _WITHOUT_AN_INDEX:
            return None
        scan = self._scans.setdefault(source.version, _Scan())
        async with scan.lock:
            if scan.reached_seconds < start:
                command = FindEntryPoints(name, attempt.limits, start * _SCAN_AHEAD)
                async with aclosing(attempt.budgets.decode(command, source)) as messages:
                    found: list[FoundEntryPoints] = [message async for message in messages]
                scan.points = [point for message in found for point in message.points]
                scan.reached_seconds = command.until_seconds
        place = bisect_right(scan.points, start - RUN_UP_SECONDS, key=lambda point: point.seconds)
        return scan.points[place - 1] if place else None
