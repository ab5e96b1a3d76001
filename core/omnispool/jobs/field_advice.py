"""What to tell someone who has used the name of a field that does not exist.

A name that merely resembles a field's often means something else: `target_language` is not
`language`, and `top_k` is not `top_p`. So a field is suggested only for a slip of spelling, and the
names that people bring from other services are answered by what they mean.
"""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

# A word counts as a misspelling of another if difflib's similarity ratio is at least this.
_LEAST_LIKENESS = 0.8
_LANGUAGE = r"(lang|language|locale)s?(_codes?)?"

# Each row has a pattern for the whole name in snake case, a field that the request must accept for
# the advice to apply, and the advice. The first row that applies is used.
_NAMES_FROM_ELSEWHERE = [
    (
        rf".*translat.*|(.*_)?(target|tgt|output|out|to|into|dest|destination|result|response"
        rf"|subtitles?)_?{_LANGUAGE}|{_LANGUAGE}_(to|out|output|target)",
        "language",
        "Speech is translated only into English, with `task: translate`. For another language, "
        "ask a text model about the transcript with `questions`. `language` is the one spoken.",
    ),
    (
        rf"(auto_)?(detect|identify)_(multiple_)?{_LANGUAGE}|{_LANGUAGE}_(detection|identification)",
        "language",
        "The language is detected unless you set `language`.",
    ),
    (
        rf"(alternative|candidate|expected|possible|allowed)_{_LANGUAGE}"
        r"|language_(options|hints|codes)|locales",
        "languages",
        "To have the language detected among a few, list them in `languages`.",
    ),
    (
        rf"((source|src|input|audio|spoken|from)_?)?(?!languages$){_LANGUAGE}",
        "language",
        "Give the spoken language in `language`.",
    ),
    (
        r"(n|num|number_of|expected)_speakers|(diarization_)?speakers?_(count|expected|number)",
        "speakers",
        "For an exact count, set `speakers: true` and both `min_speakers` and `max_speakers`.",
    ),
    (
        r".*diari[sz].*|(show_)?speaker_labels?|(identify|detect)_speakers",
        "speakers",
        "To tell who said what, set `speakers: true`.",
    ),
    (
        r"(dual|multi|split|separate)_?channels?|channel(_identification|_labels)?",
        "channels",
        "To transcribe each channel by itself, set `channels: split`.",
    ),
    (
        r".*time_?stamps?.*|.*word_(times?|timings?).*",
        "words",
        "Segments always have times. For each word's, set `words: true`.",
    ),
    (
        r"redact_(pii_audio|sound)|redacted_audio",
        "redact",
        "To silence private details in the sound, set `redact` and `redact_audio: true`.",
    ),
    (
        r".*pii.*|(content_)?redaction|anonymi[sz]e",
        "redact",
        "To hide private details, list their kinds in `redact`.",
    ),
    (
        r"(initial|transcription)_prompt|.*(vocab|hot_?word|key_?word|key_?term|glossar|boost).*"
        r"|phrases|speech_contexts?",
        "hint",
        "Give names and terms to expect in `hint`.",
    ),
    (
        r"replace|custom_spelling|substitutions",
        "replacements",
        "To replace words in the transcript, use `replacements`.",
    ),
    (
        r"(auto_)?(summar|chapters).*",
        "questions",
        "For a summary or chapters, add a question with that preset to `questions`.",
    ),
    (r"(detect_)?(scene|slide|key_?frame).*", "shots", "For a video's scenes, use `shots`."),
    (r"ocr|text_detection", "screen_text", "To read the text in a video, use `screen_text`."),
    (r"vad(_filter)?", "voice_detection", "`voice_detection` is on unless you turn it off."),
    (
        r"(audio_)?(start|end)_(time|from|at|seconds|ms)|offset|duration|clip",
        "start",
        "To read a part of the file, give `start` and `end` in seconds.",
    ),
    (r"system_(prompt|message)|instructions", "system", "Give the system prompt in `system`."),
    (
        r"max_(new|completion|output)_tokens",
        "max_tokens",
        "To limit an answer's length, use `max_tokens`.",
    ),
    (r"(callback|notification)(_ur[li])?|webhook", "webhook_url", "Give it in `webhook_url`."),
    (
        r"((audio|media|file|video|source)_(file_)?)?ur[li]s?|audio|media",
        "inputs",
        'Send a `file` part, or name the file as in `"inputs": [{"uri": "https://…"}]`.',
    ),
    (r"url", "uri", "Did you mean `uri`?"),
    (r"(extra|output|response)_formats?", "formats", "Did you mean `formats`?"),
    (
        r"((output|response)_)?formats?",
        "inputs",
        "Choose the format when you fetch the result, as in /v1/jobs/ID/result?format=srt.",
    ),
    # These are one letter away from `model` and `seed`.
    (r"mode", "task", "`task` says what to do, and `model` with which model."),
    (r"speed", "seed", "No option sets a speed."),
]


def advice_on_name(name: str, known: Collection[str]) -> str | None:
    """Says how to get what an unknown name probably asks for, given the names that exist."""
    if advice := advice_by_meaning(name, known):
        return advice
    meant = misspelt_name(name, known)
    return meant and f"Did you mean `{meant}`?"


def advice_by_meaning(name: str, known: Collection[str]) -> str | None:
    """Returns the advice for a name that other services use."""
    plain = "_".join(_words(name))
    for pattern, needed, advice in _NAMES_FROM_ELSEWHERE:
        if needed in known and re.fullmatch(pattern, plain):
            return advice
    return None


def misspelt_name(name: str, known: Collection[str]) -> str | None:
    """Returns the known name that differs from `name` only by typos, case or separators, if any."""
    words = _words(name)

    def is_alike(other: list[str]) -> bool:
        if "".join(words) == "".join(other):
            return True
        return len(words) == len(other) and all(map(_is_a_slip, words, other))

    alike = [other for other in known if is_alike(_words(other))]
    return max(alike, key=lambda other: _likeness(name, other), default=None)


def _words(name: str) -> list[str]:
    """Splits a name in snake case, kebab case or camel case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100]).lower())


def _is_a_slip(word: str, right: str) -> bool:
    is_close = sorted(word) == sorted(right) or _likeness(word, right) >= _LEAST_LIKENESS
    return word[0] == right[0] and is_close


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
