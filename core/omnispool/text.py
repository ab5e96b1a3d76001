"""Reading the text that people write, and making it safe to store and to show."""

import re
import unicodedata

# Postgres stores neither NUL nor half of a surrogate pair.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# The query is optional, so that a URL is read once and not again from each `http://` inside it.
_URL = re.compile(r"(?i)(\bhttps?://[^\s?#]*)([?#]\S*)?")
_API_KEY = re.compile(r"\b(osk|whsec)_[\w+/=-]{20,}")

# Those of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic.
_ACCENTS = re.compile("[\u0300-\u036f\u05b0-\u05c7\u064b-\u0652]")
_IN_AN_UPLOADED_FOLDER = re.compile(
    r"s3://[^/]+/folders/[0-9a-f]{24}/(?:uploads/upl_[0-9a-f]+|[\w-]+)/(.*)", re.DOTALL
)

# Scripts that are written without spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, CJK.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
)
# Korean has spaces, but its particles are written onto their words.
HANGUL = re.compile("[\uac00-\ud7af]")


def decode_text(data: bytes) -> str:
    """Decodes by the byte order mark, or as UTF-8, or as Windows-1252, which Excel saves."""
    from bs4.dammit import UnicodeDammit  # here, since few processes need it

    # Latin-1 takes any bytes, which keeps the library from guessing.
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def fold(text: str) -> str:
    """Returns text without case or accents, however its characters were composed."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain)


def path_in_folder(uri: str) -> str | None:
    """Returns a file's relative path, if it was uploaded in a folder or straight to S3."""
    found = _IN_AN_UPLOADED_FOLDER.fullmatch(uri)
    return found[1] or None if found else None


def is_in_an_uploaded_folder(uri: str) -> bool:
    """Says whether this is such a file, or such a folder itself."""
    return _IN_AN_UPLOADED_FOLDER.fullmatch(uri) is not None


def storable(text: str) -> str:
    """Replaces the characters that Postgres cannot store."""
    return UNSTORABLE.sub("\ufffd", text)


def redact(text: str) -> str:
    """Removes what grants access: passwords and query strings in URLs, and our own keys."""
    text = _URL_CREDENTIALS.sub("", text)
    text = _URL.sub(lambda url: f"{url[1]}?[redacted]" if url[2] else url[1], text)
    return _API_KEY.sub(r"\1_[redacted]", text)


def clock(seconds: float) -> str:
    """Writes a time in a recording as a player does: 0:07, or 1:02:03."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def counted(count: int, noun: str) -> str:
    """Writes `1 job` or `1,200 jobs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def comma_separated(text: str) -> list[str]:
    """Returns the items of a list as people type one."""
    return [item.strip() for item in text.split(",") if item.strip()]


def join_phrases(phrases: list[str]) -> str:
    """Joins with spaces, except between characters of a script that uses none."""
    parts: list[str] = []
    for phrase in filter(None, (phrase.strip() for phrase in phrases)):
        if parts and not (UNSPACED.match(parts[-1][-1]) and UNSPACED.match(phrase[0])):
            parts.append(" ")
        parts.append(phrase)
    return "".join(parts)
