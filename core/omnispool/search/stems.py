"""Reduces words to their stems, with the Snowball stemmers."""

from collections.abc import Iterable

from Stemmer import Stemmer  # type: ignore[import-not-found]

STEMMERS = (
    "ar", "ca", "cs", "da", "de", "el", "en", "es", "et", "eu", "fa", "fi", "fr", "ga", "hi", "hu",
    "hy", "id", "it", "lt", "ne", "nl", "no", "pl", "pt", "ro", "ru", "sr", "sv", "ta", "tr", "yi",
)  # fmt: skip
_SHARED_STEMMERS = {"bs": "sr", "hr": "sr", "ms": "id", "nb": "no", "nn": "no"}
_STEMMER_OF = {code: code for code in STEMMERS} | _SHARED_STEMMERS


def stemmer_for(language: str | None) -> str | None:
    """Returns the name of the language's stemmer, if it has one. None counts as English."""
    return _STEMMER_OF.get(language or "en")


def stem(words: Iterable[str], stemmer: str) -> list[str]:
    # A stemmer cannot be shared between threads, and making one takes less than stemming a word.
    return list(Stemmer(stemmer, maxCacheSize=0).stemWords(words))
