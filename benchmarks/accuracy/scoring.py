"""Making both sides of a comparison write the same speech alike."""

import re
from contextlib import suppress

import jiwer
from num2words import num2words
from text_to_num import alpha2digit

UNSPACED_LANGUAGES = ("ja", "zh")
_PERCENT = {"de": "prozent", "es": "por ciento", "fr": "pour cent"}


def join_digits(text: str) -> str:
    """Makes one word of 415-555-0182 or 9:30, as Whisper's normaliser does if they are spelled.

    By itself that normaliser counts each group of such a number as an error.
    """
    return re.sub(r"(?<=\d)(?:[-:]|[,.]? )(?=\d)", "", text)


def _bare(text: str) -> str:
    from transformers.models.whisper.english_normalizer import remove_symbols

    return remove_symbols(text.lower())


def _spelled(text: str, language: str) -> str:
    """Drops case and punctuation but keeps accents, and spells each number in one way."""
    text = _bare(text.replace("%", f" {_PERCENT.get(language, '')} "))
    # Going by way of digits makes a year the same, whether it was read in hundreds or in thousands.
    with suppress(ValueError):  # a language that the library lacks
        text = alpha2digit(text, language)
    with suppress(NotImplementedError):
        text = re.sub(r"\b\d+\b", lambda digits: num2words(int(digits[0]), lang=language), text)
    return _bare(text)


def error_rate(references: list[str], transcripts: list[str], language: str) -> float:
    """In percent, of words, or of characters in a language that is written without spaces."""
    sides = (references, transcripts)
    if language in UNSPACED_LANGUAGES:
        return 100 * jiwer.cer(*(["".join(_bare(text).split()) for text in side] for side in sides))
    return 100 * jiwer.wer(*([_spelled(text, language) for text in side] for side in sides))
