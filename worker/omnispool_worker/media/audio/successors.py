"""Follows a broadcast's audio when it moves to another stream, as it may at a new programme."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import av

from omnispool.errors import PermanentFault
from omnispool_worker.media.container import Media
from omnispool_worker.media.packets import StreamDecoder

# MPEG-TS and MPEG-PS can be opened at any byte, which reveals streams that begin mid-file.
_BROADCAST_FORMATS = ("mpegts", "mpeg")
_MIN_ABSENCE_BYTES, _MIN_ABSENCE_SECONDS = 4096, 1
_COMPARED_BYTES, _COMPARED_PACKETS = 16 * 1024**2, 8


def packets_with_successors(
    media: Media,
    stream: av.AudioStream,
    decoder: StreamDecoder,
    successor_ids: set[int],
    place: int,
    excluded_ids: frozenset[int] = frozenset(),
) -> Iterator["av.Packet[Any]"]:
    """Yields the stream's packets and, wherever it is absent, those of a stream that replaces it.

    `place` is the stream's index among the audio tracks. The replacement with the same index is
    preferred, since broadcasters keep their languages in one order. The ids of the replacements are
    added to `successor_ids`.
    """
    if media.container.format.name not in _BROADCAST_FORMATS:
        yield from decoder.packets()
        return
    excluded_ids |= {stream.id}
    first_offset: int | None = None
    offset, seconds = 0, None

    def successor(end: int) -> Iterator["av.Packet[Any]"]:
        if end - offset < _MIN_ABSENCE_BYTES:
            return
        try:
            rest = media.open_range(offset, end)
        except PermanentFault:
            return
        others = [s for s in rest.container.streams.audio if s.codec_context is not None]
        others = [other for other in others if other.id not in excluded_ids]
        if others and first_offset is not None:
            alternatives = _ids_alongside(media, stream.id, first_offset)
            others = [other for other in others if other.id not in alternatives]
        if others:
            chosen = others[min(place, len(others) - 1)]
            successor_ids.add(chosen.id)
            decoder = StreamDecoder(rest, chosen)
            yield from packets_with_successors(
                rest, chosen, decoder, successor_ids, place, excluded_ids
            )

    for packet in decoder.packets():
        if packet.pos is not None and packet.pts is not None:
            first_offset = packet.pos if first_offset is None else first_offset
            now = float(packet.pts * (packet.time_base or 0))
            if seconds is None or abs(now - seconds) > _MIN_ABSENCE_SECONDS:
                yield from successor(packet.pos)
            offset, seconds = packet.pos, now
        yield packet
    yield from successor(media.size)


def _ids_alongside(media: Media, stream_id: int, offset: int) -> set[int]:
    """Returns the ids of audio streams that play at the same time as `stream_id`, from `offset`.

    Such a stream is an alternative, like another language, and must not be taken for a successor.
    """
    try:
        start = media.open_range(offset, min(media.size, offset + _COMPARED_BYTES))
    except PermanentFault:
        return set()
    turns: Counter[int] = Counter()
    since_ours: set[int] = set()
    try:
        for packet in start.container.demux(start.container.streams.audio):
            if packet.stream.id != stream_id:
                since_ours.add(packet.stream.id)
            elif packet.pos is not None:
                turns.update([stream_id, *since_ours])
                since_ours.clear()
            if turns[stream_id] == _COMPARED_PACKETS:
                break
    except (av.FFmpegError, IndexError):
        pass  # the packets read before the damage are enough
    return {other for other, count in turns.items() if count > 1}
