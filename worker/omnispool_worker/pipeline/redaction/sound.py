"""Makes a copy of a recording's audio in which redacted and untranscribed speech is silent."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from omnispool.schemas.results import Redaction, Result, Segment, WarningCode, Word
from omnispool_worker.media.audio.copying import SilencedFlac, largest_flac_bytes
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.sound_copies import SoundCopy, store_copy

_MARGIN_SECONDS = 0.1  # how far a word's times may be off
# Audio this close to a kept word stays, so that no word is clipped and short pauses sound natural.
_KEPT_AROUND_A_WORD_SECONDS = 1.0
# The last silenced span is extended by this much. The audio can end after the result's `duration`,
# which leaves out any delay before the track starts.
_PAST_THE_END_SECONDS = 1.0
# Near a redaction, another speaker stays audible only for `_WORDS_OF_A_REMARK` or more words with
# no gap over `_PAUSE_SECONDS`. Fewer may be a listener's "okay", spoken over the private words.
_WORDS_OF_A_REMARK, _PAUSE_SECONDS = 4, 0.5
# The spans of these warnings were not transcribed, so they may hold private details.
_UNTRANSCRIBED_WARNINGS = (
    WarningCode.SPEECH_NOT_TRANSCRIBED,
    WarningCode.SOUND_SKIPPED,
    WarningCode.OUTPUT_CUT_OFF,
    WarningCode.OUTPUT_LOOPED,
)


_Span = tuple[float, float]


def spans_to_silence(result: Result, end_of_sound: float) -> list[_Span]:
    """Returns the (start, end) of each span to silence, in seconds. The spans may overlap."""
    end_of_sound += _PAST_THE_END_SECONDS
    hidden = {(each.start, each.end) for each in result.redactions or []}
    warned_of = [
        (warning.start, warning.end)
        for warning in result.warnings
        if warning.code in _UNTRANSCRIBED_WARNINGS and warning.start is not None and warning.end
    ]
    return [
        *_around_hidden_words(result, hidden, end_of_sound),
        *_far_from_kept_words(result, hidden, end_of_sound),
        *warned_of,
    ]


def spans_around(segments: list[Segment], hidden: list[Redaction]) -> list[_Span]:
    """Returns the spans to silence for some redactions in an excerpt.

    A span reaches at most `_KEPT_AROUND_A_WORD_SECONDS` beyond its redaction.
    """
    excerpt = Result(text="", duration=0, inputs=[], segments=segments)
    spans, reach = [], _KEPT_AROUND_A_WORD_SECONDS
    for each in hidden:
        around = _around_hidden_words(excerpt, {(each.start, each.end)}, each.end + reach)
        spans += [(max(a, each.start - reach), min(b, each.end + reach)) for a, b in around]
    return [(start, end) for start, end in spans if start < end]


def _far_from_kept_words(
    result: Result, hidden: set[_Span], end_of_sound: float
) -> Iterator[_Span]:
    """Returns the spans far from any unredacted word. They may hide private speech."""
    words = ((word.start, word.end) for segment in result.segments for word in segment.words or [])
    margin = _KEPT_AROUND_A_WORD_SECONDS
    kept = [(start - margin, end + margin) for start, end in words if (start, end) not in hidden]
    return _without((0, end_of_sound), sorted(kept))


def _around_hidden_words(result: Result, hidden: set[_Span], end_of_sound: float) -> list[_Span]:
    """Returns the spans around redacted words, reaching to the same speaker's adjacent words.

    A word's own times are not enough, since the model may have left out some of a number's digits.
    Other speakers' remarks in the span stay audible.
    """
    spans = [(start - _MARGIN_SECONDS, end + _MARGIN_SECONDS) for start, end in hidden]
    for label in {segment.label for segment in result.segments}:
        own = [segment for segment in result.segments if segment.label == label]
        others = list(_remarks([s for s in result.segments if s.label != label]))
        starts_of_others = [start for start, _ in others]
        latest_ends = list(accumulate((end for _, end in others), max))
        words = [(word.start, word.end) for s in own for word in s.words or []]
        ends, starts = [0, *(end for _, end in words)], [*(s for s, _ in words), end_of_sound]
        for index, word in enumerate(words):
            if word in hidden:
                start, end = ends[index], starts[index + 1]
                nearby = others[
                    bisect_right(latest_ends, start) : bisect_left(starts_of_others, end)
                ]
                spans += _without((start, end), nearby)
    return spans


def _remarks(segments: list[Segment]) -> Iterator[_Span]:
    runs: list[list[Word]] = []
    words = (word for segment in segments for word in segment.words or [])
    for word in sorted(words, key=lambda word: word.start):
        if not runs or word.start - runs[-1][-1].end > _PAUSE_SECONDS:
            runs.append([])
        runs[-1].append(word)
    return ((run[0].start, run[-1].end) for run in runs if len(run) >= _WORDS_OF_A_REMARK)


def _without(whole: _Span, kept: list[_Span]) -> Iterator[_Span]:
    start, end = whole
    for kept_start, kept_end in kept:
        if start < kept_start:
            yield start, kept_start
        start = max(start, kept_end)
    if start < end:
        yield start, end


async def store_redacted_sound(attempt: Attempt, result: Result) -> None:
    """Decodes the input again, stores the silenced copy, and sets `result.artifacts["audio"]`."""
    end_of_sound = attempt.wanted.start + result.duration
    spans = await asyncio.to_thread(spans_to_silence, result, end_of_sound)
    writer_to = partial(SilencedFlac, spans=spans, start=attempt.wanted.start)
    size = largest_flac_bytes(end_of_sound)
    await store_copy(
        attempt, result, SoundCopy("audio", "The redacted sound", "redact", size, writer_to)
    )
