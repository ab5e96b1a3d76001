"""Pure functions that take a hint's spellings into a transcript that was made without it.

A hint leads a model to skip speech, or to write words that nobody said. So each window is decoded
without the hint and with it. The plain transcript decides which words there are, and takes a term
from the hinted one only in place of words that sound like it.
"""

import re
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import combinations, product
from statistics import fmean

from omnispool.text import UNSPACED
from omnispool.words import ends_a_phrase
from omnispool_worker.pipeline.transcription.recognizer import RecognizedWord
from omnispool_worker.pipeline.transcription.recognizers.likeness import likeness, romanized

Words = list[RecognizedWord]

_LEAST_LIKENESS = 0.6
_NEARLY_WHOLE = 0.8
_LETTERS_OF_A_SHORT_WORD = 4
# Where the transcripts with and without the hint differ for more words in a row than this, the
# hinted one is taken to be wrong and is ignored.
_MAX_WORDS_THAT_DIFFER = 10
# If the hinted transcript has more than this many characters that the plain one lacks, the hint is
# taken to have changed the writing system, as from traditional to simplified Chinese.
_MAX_MISHEARD_CHARACTERS = 2
_IN_PUNCTUATION = re.compile(r"""([\s"'“‘«(¿¡「]*)(.*?)([\s"'”’»).,;:!?…。，、！？」।؟،]*)""", re.S)


def respell(plain: Words, hinted: Words, terms: list[str]) -> list[Words]:
    """Returns the words to write for each plain word: [] if it was merged into the one before."""
    if UNSPACED.search("".join(terms)):
        plain = _in_the_script_of(hinted, plain)
    stems = {_stem(term): term for term in terms if any(map(str.isalpha, term))}
    heard = {_stem(word.text) for word in plain}
    lacks_punctuation = not any(ends_a_phrase(word.text) for word in plain)
    keys = [[romanized(word.text) for word in words] for words in (plain, hinted)]

    def merged(old: Words, new: Words) -> list[Words]:
        found = (_as_a_term(word, stems, heard) for word in new)
        return _with_terms(old, [term for term in found if term])

    written: list[Words] = []
    for action, a, b, c, d in SequenceMatcher(None, keys[0], keys[1], autojunk=False).get_opcodes():
        if action != "equal":
            is_astray = max(b - a, d - c) > _MAX_WORDS_THAT_DIFFER
            written += merged(plain[a:b], [] if is_astray else hinted[c:d])
            continue
        for old, new in zip(plain[a:b], hinted[c:d], strict=True):
            written += merged([_punctuated(old, new) if lacks_punctuation else old], [new])
    return written


def _in_the_script_of(hinted: Words, plain: Words) -> Words:
    """Converts `plain` to the writing system of `hinted`, such as simplified Chinese.

    This is done only if many characters differ. Each is replaced only by one that sounds the same.
    """
    own, theirs = _text(plain), _text(hinted)
    if len(set(UNSPACED.findall(theirs)) - set(own)) <= _MAX_MISHEARD_CHARACTERS:
        return plain
    sounds = [[romanized(c) if UNSPACED.match(c) else c for c in text] for text in (own, theirs)]
    characters = list(own)
    for a, b, size in SequenceMatcher(None, sounds[0], sounds[1], False).get_matching_blocks():
        characters[a : a + size] = theirs[b : b + size]
    rest = iter(characters)
    return [replace(word, text="".join(next(rest) for _ in word.text)) for word in plain]


def _punctuated(old: RecognizedWord, new: RecognizedWord) -> RecognizedWord:
    """Returns `old` with the punctuation and capitals of `new`, if they are the same word.

    `new` was transcribed with the hint. Without one, Whisper may leave out both.
    """
    if _parts(old.text)[1].casefold() != _parts(new.text)[1].casefold():
        return old
    return replace(old, text=new.text.rstrip() + old.text[len(old.text.rstrip()) :])


def _as_a_term(
    word: RecognizedWord, stems: dict[str, str], heard: set[str]
) -> RecognizedWord | None:
    """Returns the word without punctuation if it is one of the hint's terms, or else None.

    A word that differs from a term only by a short ending counts too.
    """
    stem, text = _stem(word.text), _parts(word.text)[1]
    if stem in stems:
        return replace(word, text=text.lower() if stems[stem].islower() else text)
    for own, term in stems.items() if stem not in heard else []:
        shorter, longer = sorted([stem, own], key=len)
        if longer.startswith(shorter) and len(shorter) >= _NEARLY_WHOLE * len(longer):
            # A shorter word has lost the term's silent last letters, so write the whole term. A
            # longer word has an ending, such as a plural, so keep it.
            return replace(word, text=term if longer == own else text)
    return None


def _with_terms(old: Words, terms: Words) -> list[Words]:
    """Replaces words of `old` with the `terms` that sound like them. Other terms are dropped."""
    ranges = product(*(combinations(range(len(words) + 1), 2) for words in (old, terms)))
    # Replace one word with several, or several with one. Replacing several with several could drop
    # a spoken word unnoticed.
    pairs = (
        (likeness(_text(old[a:b]), _text(terms[c:d])), a, b, c, d)
        for (a, b), (c, d) in ranges
        if 1 in (b - a, d - c)
    )
    alike, a, b, c, d = max(pairs, default=(0, 0, 0, 0, 0))
    if not alike or alike < _needed_likeness(old[a:b], terms[c:d]):
        return [[word] for word in old]
    return [
        *_with_terms(old[:a], terms[:c]),
        _in_place_of(old[a:b], terms[c:d]),
        *([] for _ in old[a + 1 : b]),
        *_with_terms(old[b:], terms[d:]),
    ]


def _needed_likeness(old: Words, terms: Words) -> float:
    """Returns how alike a term must sound to replace the old words.

    A short word sounds like many others. So it needs a closer match if the model gave it a higher
    probability than the term.
    """
    if len(romanized(_text(old))) > _LETTERS_OF_A_SHORT_WORD:
        return _LEAST_LIKENESS
    plain, hinted = (fmean(word.probability for word in words) for words in (old, terms))
    return _LEAST_LIKENESS + max(0, plain - hinted)


def _in_place_of(old: Words, terms: Words) -> Words:
    """Returns `terms` with the punctuation and first capital of the words that they replace.

    The time span of `old` is divided equally among them.
    """
    (opening, first, _), closing = _parts(old[0].text), _parts(old[-1].text)[2]
    texts = [term.text + ("" if UNSPACED.search(term.text) else " ") for term in terms]
    if len(old) == 1 and first.lower() == _text(terms):
        return old  # a lower-case term is no reason to drop the model's capitals
    is_capital = first[:1].isupper() and texts[0].islower()
    texts[0] = opening + (texts[0].capitalize() if is_capital else texts[0])
    texts[-1] = texts[-1].rstrip() + closing
    if _text(old) == "".join(texts):
        return old
    words = []
    for index, (term, text) in enumerate(zip(terms, texts, strict=True)):
        times = None
        if old[0].times and old[-1].times:
            start, share = old[0].times[0], (old[-1].times[1] - old[0].times[0]) / len(terms)
            times = (start + index * share, start + (index + 1) * share)
        words.append(RecognizedWord(text, term.probability, times))
    return words


def _text(words: Words) -> str:
    return "".join(word.text for word in words)


def _parts(text: str) -> tuple[str, ...]:
    """Returns the punctuation before a word, the word, and what follows it."""
    parts = _IN_PUNCTUATION.fullmatch(text)
    assert parts
    return parts.groups()


def _stem(text: str) -> str:
    return re.sub(r"['’]s\b|[^\w]", "", text.casefold())
