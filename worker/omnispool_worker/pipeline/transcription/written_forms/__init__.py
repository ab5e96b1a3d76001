"""Writes spelt-out numbers, amounts and titles as people write them: 415-555-0182, $1,247, Mr.

A wrong number is far worse than one that is left in words, so whatever can be read in two ways is
left as it is.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from omnispool_worker.pipeline.transcription.recognizer import RecognizedWord
from omnispool_worker.pipeline.transcription.written_forms.numerals import LANGUAGES, MarkedText
from omnispool_worker.pipeline.transcription.written_forms.rules import find_written_forms


def to_written_forms(words: list[RecognizedWord], language: str | None) -> list[RecognizedWord]:
    """Returns the words with each number as one word, which has the times of all that it joins."""
    if language is None or language not in LANGUAGES:
        return words
    marked = MarkedText(words, language)
    starts = list(accumulate((len(word.text) for word in words), initial=0))
    written, done = [], 0
    for match, form in find_written_forms(marked.text, language):
        start, end = map(marked.position_in_words, match.span())
        first, after = bisect_right(starts, start) - 1, bisect_left(starts, end)
        opening = words[first].text[: start - starts[first]]
        closing = words[after - 1].text[end - starts[after - 1] :]
        written += words[done:first]
        number, space, scale = form.partition(" ")
        if scale:  # as in "$2 million", which is two words
            cut = next(i for i in range(first, after) if words[i].text.startswith(scale))
            written.append(_merged(words[first:cut], opening + number + space))
            first, opening, form = cut, "", scale
        if form.endswith("."):
            closing = closing.removeprefix(".")
        written.append(_merged(words[first:after], opening + form + closing))
        done = after
    return written + words[done:]


def _merged(words: list[RecognizedWord], text: str) -> RecognizedWord:
    first, last = words[0].times, words[-1].times
    times = (first[0], last[1]) if first and last else None
    return RecognizedWord(text, min(word.probability for word in words), times)
