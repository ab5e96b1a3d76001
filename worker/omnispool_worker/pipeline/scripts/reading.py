"""Splits a script into words and paragraphs. It may be plain text, SubRip or WebVTT."""

import html
import re
from typing import NamedTuple

from omnispool.words import split_words

_CUE_TIMES = re.compile(r"^[ \t]*[\d:]+[.,]\d+[ \t]*-->.*\n?", re.MULTILINE)
_SUBTITLE_MARKUP = re.compile(r"</?[a-zA-Z\d][^<>\n]{0,200}>|\{\\[^{}\n]{0,200}\}")
_BLANK_LINE = re.compile(r"\n\s*\n")


class ScriptWord(NamedTuple):
    text: str  # with its punctuation, and any space after it
    starts_paragraph: bool


def words_of(script: str) -> list[ScriptWord]:
    return [
        ScriptWord(word, index == 0)
        for paragraph in _paragraphs("\n".join(script.lstrip("\ufeff").splitlines()).strip())
        for index, word in enumerate(split_words(" ".join(paragraph.split())))
    ]


def _paragraphs(script: str) -> list[str]:
    blocks = _BLANK_LINE.split(script)
    if _CUE_TIMES.search(script):
        cues = (parts[1] for block in blocks if len(parts := _CUE_TIMES.split(block, 1)) > 1)
        return [html.unescape(_SUBTITLE_MARKUP.sub("", cue)) for cue in cues]
    # If blank lines separate the paragraphs, single line breaks only wrap the text.
    return blocks if len(blocks) > 1 else script.splitlines()
