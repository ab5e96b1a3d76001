"""Replaces a transcript's words with a script's, and warns where the two differ."""

from collections.abc import Iterator
from itertools import pairwise

from rapidfuzz.fuzz import ratio

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Notice, Result, Segment, WarningCode, Word
from omnispool.text import clock, counted
from omnispool.transcripts.text import text_of
from omnispool.transcripts.timing import bare, share_time
from omnispool.words import ends_a_phrase, ends_a_sentence
from omnispool_worker.pipeline.scripts.matching import Pair, match_words
from omnispool_worker.pipeline.scripts.reading import ScriptWord, words_of

# The job fails if less than this share of the shorter text (script or transcript) matches.
_LEAST_SHARE_MATCHED = 0.3
# A difference between script and transcript gets a warning only if it has at least this many words.
# A shorter one is taken for a mishearing or a slip of the tongue.
_WORDS_OF_A_PASSAGE = 5
# Text at least this similar to what was heard counts as misheard. Unrelated sentences have about
# 40% of their letters in common.
_MISHEARD_PERCENT = 55
_SECONDS_A_LETTER = 0.07
# A segment ends at the next comma once it has `_ENOUGH_WORDS`, and anywhere at `_MOST_WORDS`.
_ENOUGH_WORDS, _MOST_WORDS = 20, 40


def apply_script(result: Result, script: str) -> None:
    """Changes the result in place. The warnings quote no words, since redaction comes later."""
    written = words_of(script)
    heard = [word for segment in result.segments for word in segment.words or []]
    spelt, said = [bare(word.text) for word in written], [bare(word.word) for word in heard]
    pairs = match_words(spelt, said)
    if not pairs or len(pairs) < _LEAST_SHARE_MATCHED * min(len(written), len(heard)):
        raise PermanentFault(
            Code.SCRIPT_MISMATCH,
            f"The `script` is not this recording's text: {len(pairs)} of its {len(written)} words "
            f"were found among the {len(heard)} that were heard. Check both, and the `language`.",
        )
    _move_gaps_between_sentences(pairs, written, spelt, said)
    timer = _Timer(written, heard, result)
    for before, after in pairwise([(-1, -1), *pairs, (len(written), len(heard))]):
        timer.add_gap(range(before[0] + 1, after[0]), range(before[1] + 1, after[1]))
        if after[0] < len(written):
            spelling = written[after[0]].text.strip()
            timer.words.append(heard[after[1]].model_copy(update={"word": spelling}))
    result.segments = list(timer.segments())
    result.text = text_of(result.segments)
    # Warnings of uncertain words were about the model's words, which the script has replaced.
    result.warnings = [w for w in result.warnings if w.code != WarningCode.UNCERTAIN_WORDS]
    result.warnings += timer.warnings


def _move_gaps_between_sentences(
    pairs: list[Pair], written: list[ScriptWord], spelt: list[str], said: list[str]
) -> None:
    """Shifts each long unmatched passage to start at a sentence boundary, if the words allow it.

    Such a passage may begin with the same words as the text after it, such as "The". The matcher
    then pairs those words before the passage, though they belong after it.
    """
    for index in range(1, len(pairs)):
        (last, last_heard), (following, next_heard) = pairs[index - 1], pairs[index]
        if max(following - last, next_heard - last_heard) <= _WORDS_OF_A_PASSAGE:
            continue
        for count in range(min(index, _ENOUGH_WORDS)):
            if last - count < 0 or pairs[index - 1 - count][0] != last - count:
                break
            if _ends_a_sentence_at(written, last - count):
                pairs[index - count : index] = [
                    (following - back, next_heard - back) for back in range(count, 0, -1)
                ]
                break
            if spelt[following - count - 1] != said[next_heard - count - 1]:
                break


def _ends_a_sentence_at(written: list[ScriptWord], index: int) -> bool:
    return ends_a_sentence(written[index].text) or written[index + 1].starts_paragraph


class _Timer:
    def __init__(self, written: list[ScriptWord], heard: list[Word], result: Result) -> None:
        self._written, self._heard = written, heard
        self._start, self._end = result.inputs[0].start or 0, result.inputs[0].end
        self._unspoken: set[int] = set()
        self._after_other_speech: set[int] = set()
        self.words: list[Word] = []
        self.warnings: list[Notice] = []

    def add_gap(self, written: range, said: range) -> None:
        """Times the script's words between two that were matched."""
        if not (written or said):
            return
        spellings = [self._written[index].text.strip() for index in written]
        heard = self._heard[said.start : said.stop]
        earliest = self.words[-1].end if self.words else self._start
        latest = max(
            earliest, self._heard[said.stop].start if said.stop < len(self._heard) else self._end
        )
        text = bare("".join(spellings))
        is_misheard = ratio(text, bare("".join(word.word for word in heard))) >= _MISHEARD_PERCENT
        # Allow a longer mismatch if it has digits: "1984" is one word, but several when spelt out.
        is_a_number = any(map(str.isdigit, text + "".join(word.word for word in heard)))
        longest = _WORDS_OF_A_PASSAGE * (2 if is_a_number and written and said else 1)
        if is_misheard or max(len(written), len(said)) < longest:
            if heard:
                earliest, latest = max(earliest, heard[0].start), max(earliest, heard[-1].end)
            elif self.words and not self._written[written.start].starts_paragraph:
                latest = min(latest, earliest + len(text) * _SECONDS_A_LETTER)
            else:
                earliest = max(earliest, latest - len(text) * _SECONDS_A_LETTER)
            self.words += share_time(spellings, earliest, latest, 0)
            return
        if len(written) >= _WORDS_OF_A_PASSAGE:
            self._unspoken.update(written)
            self.words += share_time(spellings, earliest, earliest, 0)
            place = f"Words {written.start + 1} to {written.stop} of the script"
            message = f"{place} were not heard. They belong at {clock(earliest)}."
            self._warn(WarningCode.ONLY_IN_SCRIPT, message, earliest, earliest)
        else:
            # These few script words were probably misheard. Time them just before the next match.
            start = max(earliest, latest - len(text) * _SECONDS_A_LETTER)
            self.words += share_time(spellings, start, latest, 0)
        if len(said) >= _WORDS_OF_A_PASSAGE:
            self._after_other_speech.add(written.start)
            start, end = heard[0].start, heard[-1].end
            message = f"{counted(len(said), 'word')} from {clock(start)} on are not in the script."
            self._warn(WarningCode.ONLY_IN_SOUND, message, start, end)

    def _warn(self, code: WarningCode, message: str, start: float, end: float) -> None:
        self.warnings.append(Notice(code=code, message=message, start=start, end=end))

    def segments(self) -> Iterator[Segment]:
        first = 0
        for after in range(1, len(self.words) + 1):
            if after == len(self.words) or self._is_a_cut(first, after):
                yield Segment(
                    start=self.words[first].start,
                    end=self.words[after - 1].end,
                    text="".join(word.text for word in self._written[first:after]).strip(),
                    words=self.words[first:after],
                    starts_paragraph=self._written[first].starts_paragraph or None,
                    unspoken=first in self._unspoken or None,
                )
                first = after

    def _is_a_cut(self, first: int, after: int) -> bool:
        count, last = after - first, self._written[after - 1].text
        return (
            _ends_a_sentence_at(self._written, after - 1)
            or after in self._after_other_speech
            or (after in self._unspoken) != (first in self._unspoken)
            or count >= (_ENOUGH_WORDS if ends_a_phrase(last) else _MOST_WORDS)
        )
