"""Finds email addresses in a transcript, written ("a@b.com") or spoken ("a at b dot com")."""

import re
from collections.abc import Iterator

from omnispool_worker.pipeline.redaction import topics
from omnispool_worker.pipeline.redaction.masking import TextRange

# Each language's spoken words for "@" and for ".".
_SIGNS = {
    "en": ("at", "dot"),
    "de": ("at|ät|et|klammeraffe", "punkt"),
    "es": ("arroba", "punto"),
    "fr": ("arobase|arrobase|at", "point"),
    "it": ("chiocciola", "punto"),
    "nl": ("apenstaartje|at", "punt"),
    "pt": ("arroba", "ponto"),
}
LANGUAGES = frozenset(_SIGNS)

# Top-level domains. Any two letters count, since they may be a country code.
_TLDS = "com|org|net|edu|gov|mil|info|biz|app|dev|xyz|tech|online|email|shop|cloud|[a-z]{2}"
_PROVIDERS = "g-? ?mail|hotmail|yahoo|outlook|icloud|aol|proton ?mail|gmx"
_HOLDS_A_NAME = re.compile(rf"(?i)[._]|\w\w-?[ae][td]\W?\w\w\w|\w(?:{_PROVIDERS})")
# The name before the "@" may be transcribed as several words. These words usually introduce an
# address, so they are not taken to be part of the name.
_INTRODUCING_WORD = re.compile(
    r"(?i)(e-?)?mail\w*|address(es)?|is|was|be|it|it['’]s|that['’]s|to|me|us|them|him|her|at|on|under"
    r"|online|website|site|look|available|so|and|or|sure|yes|yeah|okay|thanks|please"
    r"|ist|lautet|es|est|c['’]est|è|é"
)
_MOST_WORDS_BEFORE = 3
_LOOK_BACK = 200  # characters


def find_emails(text: str, languages: frozenset[str]) -> Iterator[TextRange]:
    at, dot = ("|".join(_SIGNS[code][index] for code in sorted(languages)) for index in (0, 1))
    point = rf"(?:\.|,? (?:{dot}),? )"
    label = r"[\w-]{1,63}"
    sign_and_domain = re.compile(
        rf"(?P<written> ?@ ?{label}(?:{point}{label}){{0,8}})"
        rf"|[,.]? (?:{at}),? (?:(?:{label}(?:{point}|\.? )){{0,3}}{label}"
        rf"(?:{point}(?:{_TLDS})\b|,? (?:{dot}),? \w+)+"
        rf"|(?:{_PROVIDERS})\b(?:{point}\w+)*)",
        re.IGNORECASE,
    )
    asked = topics.Topic(topics.EMAIL, text)
    for found in sign_and_domain.finditer(text):
        is_one_word = found[0].startswith("@")
        start = _start_of_the_name(text, found.start(), dot, is_one_word, asked)
        if start < found.start() or (found["written"] and "." in found[0]):
            yield TextRange(start, found.end())
    # The recognizer may merge "at" into its neighbours, as in "johnatexample.com". The address then
    # looks like a bare domain.
    domain = re.compile(
        rf"(?<![\w.@/-])(?<! at )(?P<name>{label}(?:\.{label}){{0,3}}?)(?:{point}(?:{_TLDS})\b)+",
        re.IGNORECASE,
    )
    for found in domain.finditer(text):
        is_a_website = found["name"].lower().startswith("www")
        if not is_a_website and (
            _HOLDS_A_NAME.search(found["name"]) or asked.covers(found.start())
        ):
            yield TextRange(_start_of_the_name(text, found.start(), dot, False, asked), found.end())


def _start_of_the_name(
    text: str, end: int, dot: str, is_one_word: bool, asked: topics.Topic
) -> int:
    """Returns where the part before the "@" starts, searching back from `end`.

    That part can hold any number of spelt letters, digits and words like "dot", but only a few
    ordinary words.
    """
    joins = re.compile(rf"{dot}|underscore|dash|hyphen|plus", re.IGNORECASE)
    words = list(re.compile(r"\S+").finditer(text, max(0, end - _LOOK_BACK), end))
    start, left = end, 1 if is_one_word else _MOST_WORDS_BEFORE
    # Someone who is asked for an address dictates it with pauses, which become commas.
    punctuation = ".:;?!" if asked.covers(end) else ",.:;?!"
    for word in reversed(words):
        bare = word[0].strip(",.")
        is_joined = bool(joins.fullmatch(bare))
        if is_joined:
            left = max(left, 1)
        elif (len(bare) > 1 and not bare.isdecimal()) or bare in "èé":
            is_the_name = is_one_word and start == end
            ends_a_clause = start < end and word[0][-1] in punctuation
            if not is_the_name and (not left or ends_a_clause or _INTRODUCING_WORD.fullmatch(bare)):
                break
            left -= 1
        start = word.start()
    return start + len(text[start:end]) - len(text[start:end].lstrip("\"'“‘(<["))
