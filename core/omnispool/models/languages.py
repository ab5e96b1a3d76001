"""The languages that a job may name, by the short codes that Whisper uses."""

import re

_TABLE = """
af Afrikaans, am Amharic, ar Arabic, as Assamese, az Azerbaijani, ba Bashkir, be Belarusian,
bg Bulgarian, bn Bengali, bo Tibetan, br Breton, bs Bosnian, ca Catalan, cs Czech, cy Welsh,
da Danish, de German, el Greek, en English, es Spanish, et Estonian, eu Basque, fa Persian,
fi Finnish, fo Faroese, fr French, gl Galician, gu Gujarati, ha Hausa, haw Hawaiian, he Hebrew,
hi Hindi, hr Croatian, ht Haitian Creole, hu Hungarian, hy Armenian, id Indonesian,
is Icelandic, it Italian, ja Japanese, jw Javanese, ka Georgian, kk Kazakh, km Khmer,
kn Kannada, ko Korean, la Latin, lb Luxembourgish, ln Lingala, lo Lao, lt Lithuanian,
lv Latvian, mg Malagasy, mi Maori, mk Macedonian, ml Malayalam, mn Mongolian, mr Marathi,
ms Malay, mt Maltese, my Myanmar, ne Nepali, nl Dutch, nn Nynorsk, no Norwegian, oc Occitan,
pa Punjabi, pl Polish, ps Pashto, pt Portuguese, ro Romanian, ru Russian, sa Sanskrit,
sd Sindhi, si Sinhala, sk Slovak, sl Slovenian, sn Shona, so Somali, sq Albanian, sr Serbian,
su Sundanese, sv Swedish, sw Swahili, ta Tamil, te Telugu, tg Tajik, th Thai, tk Turkmen,
tl Tagalog, tr Turkish, tt Tatar, uk Ukrainian, ur Urdu, uz Uzbek, vi Vietnamese, yi Yiddish,
yo Yoruba, yue Cantonese, zh Chinese
"""
LANGUAGES: dict[str, str] = dict(entry.strip().split(" ", 1) for entry in _TABLE.split(","))

_ALIASES = {name.lower(): code for code, name in LANGUAGES.items()} | {
    "jv": "jw",
    "nb": "no",
    "iw": "he",
    "fil": "tl",
    "mandarin": "zh",
    "burmese": "my",
}


def language_code(written: str) -> str | None:
    """Returns the short code for `pt`, `PT`, `pt-BR` or `Portuguese`, or None if it is unknown."""
    name = written.strip().lower()
    if tag := re.fullmatch(r"([a-z]{2,3})([-_]([a-z]{2}|[a-z]{4}|\d{3}))+", name):
        name = tag[1]
    return name if name in LANGUAGES else _ALIASES.get(name)
