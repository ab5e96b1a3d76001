"""Small text functions: decoding, normalising, formatting, and removing secrets."""

import re
import unicodedata

# Postgres cannot store NUL or lone surrogates.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# The pattern also matches URLs that have no query string. If it did not, a long such URL would be
# scanned again from each `http://` inside it, in quadratic time.
_URL = re.compile(r"(?i)(\bhttps?://[^\s?#]*)([?#]\S*)?")
_API_KEY = re.compile(r"\b(osk|whsec)_[\w+/=-]{20,}")

# Combining accents of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic.
_ACCENTS = re.compile("[\u0300-\u036f\u05b0-\u05c7\u064b-\u0652]")
# Letters that Unicode does not take apart into a plain letter and an accent, and the variants of
# Arabic letters that writers and keyboards exchange.
_PLAIN_LETTERS = str.maketrans(
    dict(zip("łøđðħıŧأإآیىک", "loddhitاااييك", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_HAS_PLAIN_LETTER = re.compile(f"[{''.join(map(chr, _PLAIN_LETTERS))}]")
_IN_AN_UPLOADED_FOLDER = re.compile(
    r"s3://[^/]+/folders/[0-9a-f]{24}/(?:uploads/upl_[0-9a-f]+|[\w-]+)/(.*)", re.DOTALL
)

# Scripts that are written without spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, CJK.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
)
# Korean syllables. Korean has spaces, but attaches particles to its words, so a word may end
# without a space, as in the scripts above.
HANGUL = re.compile("[\uac00-\ud7af]")


def decode_text(data: bytes) -> str:
    """Decodes by the byte order mark, or else as UTF-8, or else as Excel's Windows-1252."""
    from bs4.dammit import UnicodeDammit  # imported late, since few processes need it

    # Latin-1 accepts any bytes, so the library never gets as far as guessing an encoding.
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def fold(text: str) -> str:
    """Returns the text without case or accents, in one Unicode normal form, for comparing."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    plain = unicodedata.normalize("NFC", plain)
    # Few texts have any of _PLAIN_LETTERS, and searching is far quicker than `translate`.
    return plain.translate(_PLAIN_LETTERS) if _HAS_PLAIN_LETTER.search(plain) else plain


def path_in_folder(uri: str) -> str | None:
    """Returns the user's own path for a file uploaded in a folder or directly to S3, else None."""
    found = _IN_AN_UPLOADED_FOLDER.fullmatch(uri)
    return found[1] or None if found else None


def is_in_an_uploaded_folder(uri: str) -> bool:
    """Returns whether `uri` is an uploaded folder or a direct upload, or a file in one."""
    return _IN_AN_UPLOADED_FOLDER.fullmatch(uri) is not None


def storable(text: str) -> str:
    """Replaces the characters that Postgres cannot store."""
    return UNSTORABLE.sub("\ufffd", text)


def redact(text: str) -> str:
    """Removes secrets: the credentials and queries of URLs, API keys and webhook secrets."""
    text = _URL_CREDENTIALS.sub("", text)
    text = _URL.sub(lambda url: f"{url[1]}?[redacted]" if url[2] else url[1], text)
    return _API_KEY.sub(r"\1_[redacted]", text)


def clock(seconds: float) -> str:
    """Formats a time as a media player does: 0:07, or 1:02:03."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def counted(count: int, noun: str) -> str:
    """Formats a count with its noun: `1 job` or `1,200 jobs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def comma_separated(text: str) -> list[str]:
    """Splits at commas, dropping white space around items and empty items."""
    return [item.strip() for item in text.split(",") if item.strip()]


def join_phrases(phrases: list[str]) -> str:
    """Joins with spaces, except between characters of a script that uses none."""
    parts: list[str] = []
    for phrase in filter(None, (phrase.strip() for phrase in phrases)):
        if parts and not (UNSPACED.match(parts[-1][-1]) and UNSPACED.match(phrase[0])):
            parts.append(" ")
        parts.append(phrase)
    return "".join(parts)
