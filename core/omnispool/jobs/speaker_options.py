"""Refusing options about speakers that contradict each other."""

import unicodedata

from omnispool.errors import Code, Refusal
from omnispool.schemas.requests import JobOptions

_NOT_IN_A_NAME = ("Cc", "Zl", "Zp")  # control characters and line breaks


def check_speaker_options(options: JobOptions) -> None:
    """Raises a Refusal that names the option at fault."""
    if options.speakers and options.words is False:
        raise _refusal("words", "cannot be false with `speakers`, which needs word times.")
    if options.identify and options.channels == "split":
        raise _refusal("identify", "goes by voices, so not with `channels: split`.")
    for name in ("min_speakers", "max_speakers"):
        if getattr(options, name) is None:
            continue
        if not options.speakers:
            raise _refusal(name, "needs `speakers: true`.")
        if options.channels == "split":
            raise _refusal(
                name, "does not go with `channels: split`, where a channel is a speaker."
            )
    least, most = options.min_speakers, options.max_speakers
    if least and most and least > most:
        raise _refusal("min_speakers", f"is {least}, which is above `max_speakers`, {most}.")
    if options.speaker_names:
        _check_names(options.speaker_names, options)


def _check_names(names: list[str], options: JobOptions) -> None:
    if not options.speakers and options.channels != "split":
        raise _refusal("speaker_names", "needs `speakers: true` or `channels: split`.")
    if options.max_speakers and len(names) > options.max_speakers:
        raise _refusal("speaker_names", f"has {len(names)} names, more than `max_speakers`.")
    for name in names:
        check_is_a_name(name, "speaker_names")
    # The RTTM format writes spaces as underscores, so "A B" and "A_B" count as the same name.
    if len({"_".join(name.split()) for name in names}) < len(names):
        raise _refusal("speaker_names", "holds the same name twice.")


def check_is_a_name(name: str, param: str) -> None:
    if not name.strip() or any(unicodedata.category(c) in _NOT_IN_A_NAME for c in name):
        raise _refusal(param, f"holds {name!r}. A name is one line of text.")


def _refusal(name: str, problem: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"`{name}` {problem}", param=name)
