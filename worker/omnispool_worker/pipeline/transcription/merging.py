"""Pure functions that join the windows' transcripts into one result."""

import math
from collections import defaultdict

from omnispool.models.thresholds import Thresholds
from omnispool.schemas.results import Notice, Result, Segment, Usage, WarningCode
from omnispool.transcripts.text import text_of
from omnispool_worker.pipeline.attempt import WindowOutcome
from omnispool_worker.pipeline.task_output import TaskOutput


class WindowTranscript(WindowOutcome):
    """One window's segments and languages. Checkpoints store it, so its fields keep their names."""

    segments: list[Segment] = []
    channel: int | None = None
    language: str | None = None  # the one that is spoken longest
    language_confidence: float = 1
    voiced_seconds: float = 0
    scored_tokens: int = 0  # how many of the text's tokens have a logprob
    sum_of_logprobs: float = 0
    # This is empty in checkpoints from older versions, which stored only `language`.
    seconds_by_language: dict[str, float] = {}
    unsupported_language: str | None = None  # a spoken language that the model cannot write
    voices: str | None = None  # an encoded WindowVoices, in Base64
    model: str | None = None  # older checkpoints have neither this nor `revision`
    revision: str | None = None

    @property
    def is_worth_saving(self) -> bool:
        return self.unsupported_language is None

    def without_segments(self) -> "WindowTranscript":
        """Returns a copy to keep once the window's segments have joined the transcript."""
        language = self.language if self.segments else None
        return self.model_copy(update={"segments": [], "language": language})


def merge(output: TaskOutput[WindowTranscript], language: str | None, limits: Thresholds) -> Result:
    """Makes a result of the segments, with the windows' languages, models, warnings and usage."""
    windows, segments = output.windows, output.segments
    about_windows = [notice for window in windows for notice in window.notices]
    warnings = [*output.notices, *sorted(about_windows, key=lambda notice: notice.start or 0)]
    if not segments:
        warnings.insert(0, Notice(code=WarningCode.NO_SPEECH, message="No speech was found."))
    with_language = [window for window in windows if window.language]
    if with_language and not language:
        language, doubts = _main_language(with_language, limits)
        warnings += doubts
    models = _models_by_share(segments)
    model = next(iter(models), "")
    if len(models) == 1:
        for segment in segments:
            segment.model = None
    return Result(
        text=text_of(segments),
        language=language,
        confidence=_confidence(windows) if segments else None,
        duration=output.inputs[0].duration,
        inputs=output.inputs,
        segments=segments,
        warnings=warnings,
        usage=sum((window.usage for window in windows), Usage()),
        model=model,
        revision=next((window.revision for window in windows if window.model == model), None),
    )


def _confidence(windows: list[WindowTranscript]) -> float | None:
    tokens = sum(window.scored_tokens for window in windows)
    total = sum(window.sum_of_logprobs for window in windows)
    return round(math.exp(total / tokens), 4) if tokens else None


def _models_by_share(segments: list[Segment]) -> list[str]:
    """Returns the models that wrote the segments, the one with the most speech first."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for segment in segments:
        if segment.model:
            seconds[segment.model] += segment.end - segment.start
    return sorted(seconds, key=seconds.__getitem__, reverse=True)


def _main_language(
    windows: list[WindowTranscript], limits: Thresholds
) -> tuple[str | None, list[Notice]]:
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
    if max(window.language_confidence for window in windows) < limits.unsure_language:
        message = f"The model is unsure that this is {languages[0]!r}. Set `language` if you know."
        return languages[0], [Notice(code=WarningCode.UNCERTAIN_LANGUAGE, message=message)]
    return languages[0], []
