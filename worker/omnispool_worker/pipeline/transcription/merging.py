"""Joining the windows' transcripts into one result. Pure."""

from collections import defaultdict
from itertools import groupby

from omnispool.schemas.results import Notice, Result, Segment, Usage, WarningCode
from omnispool.text import join_phrases
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.pipeline.attempt import WindowOutcome
from omnispool_worker.pipeline.transcription.regrouping import interleave_channels

_SURE_OF_LANGUAGE = 0.5


class WindowTranscript(WindowOutcome):
    """Holds the segments and the languages of one window."""

    segments: list[Segment] = []
    channel: int | None = None
    language: str | None = None  # the main one
    language_confidence: float = 1
    voiced_seconds: float = 0
    seconds_by_language: dict[str, float] = {}  # empty in a checkpoint from an earlier release
    voices: str | None = None  # an encoded WindowVoices, in Base64


def merge(
    windows: list[WindowTranscript], finished: DecodingReport, language: str | None
) -> Result:
    """Joins the windows' transcripts into one result, in the order of their times."""
    duration = finished.summary.duration
    segments = []
    for window in windows:
        for segment in window.segments:
            # The last window is padded, so its times may lie past the end.
            start, end = min(segment.start, duration), min(segment.end, duration)
            placed: dict[str, object] = {"start": start, "end": end, "channel": window.channel}
            placed["language"] = None if language else segment.language or window.language
            segments.append(segment.model_copy(update=placed))
            for word in segment.words or []:
                word.start, word.end = min(word.start, duration), min(word.end, duration)
    segments.sort(key=lambda segment: segment.start)
    if any(segment.words and segment.channel for segment in segments):
        segments = interleave_channels(segments)
    about_stretches = [notice for window in windows for notice in window.notices]
    warnings = [*finished.notices, *sorted(about_stretches, key=lambda notice: notice.start or 0)]
    if not segments:
        warnings.insert(0, Notice(code=WarningCode.NO_SPEECH, message="No speech was found."))
    with_language = [window for window in windows if window.language and window.segments]
    if with_language and not language:
        language, doubts = _main_language(with_language)
        warnings += doubts
    return Result(
        text=text_of(segments),
        language=language,
        duration=duration,
        inputs=[finished.summary],
        segments=segments,
        warnings=warnings,
        usage=sum((window.usage for window in windows), Usage()),
    )


def text_of(segments: list[Segment]) -> str:
    """Returns the whole text. With speakers or split channels, it has a line for each turn."""
    return "\n".join(
        ("" if label is None else f"[{label}] ") + join_phrases([segment.text for segment in turn])
        for label, turn in groupby(segments, key=lambda segment: segment.label)
    )


def _main_language(windows: list[WindowTranscript]) -> tuple[str | None, list[Notice]]:
    spoken: defaultdict[str | None, float] = defaultdict(float)
    for window in windows:
        for code, seconds in window.seconds_by_language.items():
            spoken[code] += seconds
        if not window.seconds_by_language:
            spoken[window.language] += window.voiced_seconds
    languages = sorted(spoken, key=spoken.__getitem__, reverse=True)
    if len(languages) > 1:
        durations = ", ".join(f"{code} ({spoken[code]:.0f} s)" for code in languages)
        message = (
            f"Several languages were heard: {durations}. Each segment has its own `language`. "
            "If one of them is wrong, list the right ones in `languages`."
        )
        return languages[0], [Notice(code=WarningCode.MIXED_LANGUAGES, message=message)]
    if max(window.language_confidence for window in windows) < _SURE_OF_LANGUAGE:
        message = f"The model is unsure that this is {languages[0]!r}. Set `language` if you know."
        return languages[0], [Notice(code=WarningCode.UNCERTAIN_LANGUAGE, message=message)]
    return languages[0], []
