"""Leaving speech in a language that this worker's model lacks to a model that has it.

Such a window is not saved, and no text is streamed past it. The other windows are saved as usual.
The step then moves to the other model's queue, whose worker resumes it from those checkpoints.
"""

from collections.abc import Awaitable, Callable

from omnispool.errors import Code, OmnispoolError, PermanentFault
from omnispool.jobs.model_choice import advice_on_languages, knows
from omnispool.models.catalogue import ModelEntry
from omnispool.models.languages import LANGUAGES
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.merging import WindowTranscript

# If this many windows at the start are all in languages that the model cannot write, the whole step
# moves to another model at once.
_OPENING_WINDOWS = 3


class StepMoves(OmnispoolError):
    """Ends an attempt whose step goes on with another model. It does not count as an attempt."""

    def __init__(self, model: str, languages: set[str]) -> None:
        message = f"The speech in {_in_words(languages)} goes to {model}."
        super().__init__(Code.UNKNOWN_LANGUAGE, message)
        self.model = model


class Handover:
    """Collects the windows of one attempt that are left to another model."""

    def __init__(self, find_other_models: Callable[[], Awaitable[list[ModelEntry]]]) -> None:
        # The caller raises this, to switch models, once it has saved the windows that it finished.
        self.move: StepMoves | None = None
        self._find_other_models = find_other_models
        self._other_models: list[ModelEntry] | None = None
        self._windows: set[int] = set()
        self._languages: set[str] = set()

    async def takes(self, index: int, window: WindowTranscript) -> bool:
        """Says whether the window is left to another model, or raises if the whole step is."""
        if window.unsupported_language is None:
            return False
        if self._other_models is None:
            self._other_models = await self._find_other_models()
        languages = self._languages | {window.unsupported_language}
        able = [entry for entry in self._other_models if knows(entry, languages)]
        if not able:
            return False
        self.move, self._languages = StepMoves(able[0].name, languages), languages
        self._windows.add(index)
        if self._windows.issuperset(range(_OPENING_WINDOWS)):
            raise self.move
        return True


async def check_no_language_was_lacking(attempt: Attempt, windows: list[WindowTranscript]) -> None:
    """Fails a job that has no text because its model cannot write the language that is spoken."""
    codes = {window.unsupported_language for window in windows if window.unsupported_language}
    if not codes:
        return
    if attempt.work.splitter:
        await attempt.work.splitter.discard()  # a retry may find another model deployed
    spec, names = attempt.spec, _in_words(codes)
    if spec.language and knows(attempt.entry, codes):
        message = f"The speech is in {names}, but `language` is {spec.language!r}. Leave it out."
    else:
        deployed, catalogue = await attempt.work.find_models()
        advice = advice_on_languages(spec.task, spec, len(spec.inputs), codes, deployed, catalogue)
        message = f"The speech is in {names}, which {spec.model} does not know. {advice}"
    raise PermanentFault(Code.UNKNOWN_LANGUAGE, message)


def _in_words(languages: set[str]) -> str:
    return " and ".join(sorted(LANGUAGES.get(code, code) for code in languages))
