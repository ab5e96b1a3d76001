"""Pure functions that choose where segments end: at sentences, at long pauses, and for length."""

import re
from dataclasses import dataclass
from itertools import pairwise

from omnispool.schemas.results import Word
from omnispool.words import ends_a_phrase, ends_a_sentence
from omnispool_worker.pipeline.transcription.recognizer import Passage

_LONGEST_SEGMENT_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 1.0
# A full stop may also end an initial, an abbreviation or a German ordinal: "J.", "St.", "3.".
_MAY_BE_ABBREVIATED = re.compile(r"(?:^|[\s.])(?:[^\W\d]|\d\d?|St|Mt|Jr|vs|Nr)\.\s*$")
_PAUSE_AFTER_A_DOUBTFUL_STOP_SECONDS = 0.3
# When a sentence is too long, a clause's end is as good a place to cut as a pause of this length.
_WORTH_OF_A_CLAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Piece:
    """The smallest unit of text whose times in the recording are known: a word, or a phrase."""

    text: str  # with the space that follows it in its passage
    start: float
    end: float
    passage: Passage
    word: Word | None = None


def group_into_segments(pieces: list[Piece]) -> list[list[Piece]]:
    """Returns the pieces of each segment, whichever passages they came from."""
    cuts = [index for index, pair in enumerate(pairwise(pieces), 1) if _are_apart(*pair)]
    sentences = [pieces[first:after] for first, after in pairwise([0, *cuts, len(pieces)])]
    return [part for sentence in sentences if sentence for part in _short_enough(sentence)]


def _are_apart(before: Piece, after: Piece) -> bool:
    pause = after.start - before.end
    if not ends_a_sentence(before.text):
        return pause > _LONGEST_PAUSE_SECONDS
    is_doubtful = after.text[:1].islower() or _MAY_BE_ABBREVIATED.search(before.text)
    return not is_doubtful or pause >= _PAUSE_AFTER_A_DOUBTFUL_STOP_SECONDS


def _short_enough(pieces: list[Piece]) -> list[list[Piece]]:
    """Cuts a long sentence at its clearest breaks, and avoids leaving a very short part."""
    start, end = pieces[0].start, pieces[-1].end
    if end - start <= _LONGEST_SEGMENT_SECONDS or len(pieces) == 1:
        return [pieces]

    def merit(cut: int) -> tuple[float, float]:
        before, after = pieces[cut - 1], pieces[cut]
        clarity = after.start - before.end + _WORTH_OF_A_CLAUSE_SECONDS * ends_a_phrase(before.text)
        shorter_side = max(0, min(before.end - start, end - after.start))
        return round(clarity, 2) * shorter_side, shorter_side

    cut = max(range(1, len(pieces)), key=merit)
    return _short_enough(pieces[:cut]) + _short_enough(pieces[cut:])
