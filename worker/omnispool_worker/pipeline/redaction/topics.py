"""Finds what is being talked about at each place in a transcript.

A short number or a few letters could be anything. What was asked for a moment before, as in "And
the code on the back?", is the best evidence of what they are.
"""

import re
from bisect import bisect_right

# A keyword such as "account" marks details as private for `REACH_CHARACTERS` after it: about two
# sentences, which allows for "let me look" before the answer. It also covers
# `_REACH_BACK_CHARACTERS` before it, as in "42 is my seat number".
REACH_CHARACTERS, _REACH_BACK_CHARACTERS = 160, 20


def _words(beginnings: str, whole: str = "", unspaced: str = "") -> re.Pattern[str]:
    """Builds a pattern from three lists: word prefixes, whole words, and unspaced-script words.

    Each list is separated by spaces, and `_` stands for a space inside a phrase.
    """
    forms = [
        *(rf"\b{word}" for word in beginnings.split()),
        *(rf"\b{word}\b" for word in whole.split()),
        *unspaced.split(),
    ]
    return re.compile("|".join(forms).replace("_", " "), re.IGNORECASE)


# Each keyword list below mixes all languages, since a keyword seldom means something else in
# another language.
CODES = _words(
    "digit account card passport passcode password licen[cs]e reference serial policy extension"
    " postcode registration confirmation verif member social last_four ending ends_in routing"
    r" \w*phone mobile \w*nummer \w*ziffer \w*kaart \w*karte konto num[eé]ro número chiffre carte"
    " código dígito tarjeta cuenta codice cifr cartão cijfer numer kod номер код цифр карт",
    r"numbers? \w*codes? id pin cv[vc]2? csc zip plate ssn iban back_of",
    "号 码 碼 號 コード 번호 코드 رقم رمز नंबर कोड",
)
EXPIRY = _words(
    "expir valid good_(?:thr|until) runs?_out ablauf gültig caduc venc scad verval geldig срок",
    "exp",
    "有效期 有効期限 유효",
)
DATES = _words(
    r"birth geburt geboren geboorte naissance nacimiento nascita nascimento fecha \w*datum рожден",
    "born dob date née?",
    "生日 出生 生年月日 생년월일",
)
SPELLING = _words(
    r"spel buchstabier épel deletre soletr letters?\b initials?\b",
    r"\w*names? nom nombre apellido (?:cog)?nome \w*naam",
)
EMAIL = _words("e-?mail mail address adres courriel correo indirizzo endereço")


class Topic:
    """The places in a text where one topic's words, such as `CODES`, come up."""

    def __init__(self, words: re.Pattern[str], text: str) -> None:
        self._ends = [found.end() for found in words.finditer(text)]

    def last_raised(self, position: int, reach_back: int = _REACH_BACK_CHARACTERS) -> int:
        """Returns where the topic last came up, or 0 if it does not reach to this position."""
        after = bisect_right(self._ends, position + reach_back)
        end = self._ends[after - 1] if after else 0
        return end if position - end <= REACH_CHARACTERS else 0

    def covers(self, position: int) -> bool:
        return self.last_raised(position) > 0
