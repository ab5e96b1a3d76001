"""What to try for each problem in a transcript, and which warning to give if nothing helps."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from omnispool.schemas.results import WarningCode
from omnispool_worker.media.audio.pauses import halves, main_pause, utterances
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.findings import Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.foreign_speech import (
    is_guessed,
    likeliest_languages_of,
    unsupported_language,
)
from omnispool_worker.pipeline.transcription.language_changes import (
    is_false_alarm,
    parts_by_language,
)
from omnispool_worker.pipeline.transcription.languages import (
    candidate_languages,
    language_to_write,
)
from omnispool_worker.pipeline.transcription.measures import (
    ended_well,
    has_weak_voice,
    is_not_speech,
    letters,
)
from omnispool_worker.pipeline.transcription.recognizer import Options, Recognition
from omnispool_worker.pipeline.transcription.request_budget import BudgetSpent, RequestBudget


@dataclass(frozen=True)
class Retry:
    """A problem to mend, and the means of asking the model about it."""

    finding: Finding
    recognition: Recognition  # the transcript in which the problem was found
    # This counts how often retries have cut the original window smaller to get `recognition`.
    depth: int
    criteria: Criteria
    budget: RequestBudget

    async def recognize(self, parts: list[Window]) -> list[Recognition]:
        """Transcribes smaller parts of the sound, in the language of the faulty transcript."""
        if parts and self.depth >= self.criteria.thresholds.max_retry_depth:
            raise BudgetSpent
        options = Options(self.recognition.language)
        return await self.budget.recognize([(part, options) for part in parts])


# A fallback returns the transcripts that replace the finding's block, and those are checked in
# turn. It returns none if it does not apply, or if its transcripts are no better.
Fallback = Callable[[Retry], Awaitable[list[Recognition]]]


async def alone(retry: Retry) -> list[Recognition]:
    """Transcribes the block without the sound around it."""
    window = retry.finding.block.window
    is_a_part = len(window) < len(retry.recognition.window)
    return await retry.recognize([window] if is_a_part and window.voiced.any() else [])


async def halve_at_pause(retry: Retry) -> list[Recognition]:
    """Transcribes each half alone, which ends most loops and gives each its own token limit."""
    return await retry.recognize(_halves_at_pause(retry.finding.block.window))


async def halve_anywhere(retry: Retry) -> list[Recognition]:
    """Halves the block even if it has no pause. That may cut a word, so no part is cut again."""
    window, limits = retry.finding.block.window, retry.criteria.thresholds
    applies = retry.depth == 0 and window.seconds >= limits.min_seconds_to_halve
    return await retry.recognize(halves(window, None) if applies else [])


async def halve_if_clear_voice(retry: Retry) -> list[Recognition]:
    """Halves the block if either half has a clear voice.

    Music can hide the speech beside it from the model, but not from the voice detector.
    """
    parts = _halves_at_pause(retry.finding.block.window)
    enough = retry.criteria.thresholds.min_word_seconds
    has_speech = any(not has_weak_voice(part) and part.voiced_seconds >= enough for part in parts)
    return await retry.recognize(parts if has_speech else [])


async def narrow_for_more_words(retry: Retry) -> list[Recognition]:
    """Retries smaller parts, and keeps them only if they gain words: the speaker may be slow."""
    parts = await halve_at_pause(retry) or await alone(retry)
    gained = sum(letters(part.passages) for part in parts) - letters(retry.finding.block.passages)
    return parts if gained >= retry.criteria.thresholds.min_gained_letters else []


async def raise_temperature(retry: Retry) -> list[Recognition]:
    failed, limits = retry.recognition, retry.criteria.thresholds
    for temperature in limits.retry_temperatures:
        options = Options(failed.language, temperature)
        (warmer,) = await retry.budget.recognize([(failed.window, options)])
        if ended_well(warmer, limits) and warmer.passages:
            return [warmer]
    return []


async def compare_languages(retry: Retry) -> list[Recognition]:
    """Transcribes the sound in each language that it may be in, and keeps the likeliest text."""
    first, criteria = retry.recognition, retry.criteria
    languages = candidate_languages(first, criteria)
    others = await retry.budget.recognize(
        [(first.window, Options(code)) for code in languages if code != first.language]
    )
    transcripts = [first, *others] if first.language in languages else others
    best = max(
        transcripts,
        key=lambda each: (
            ended_well(each, criteria.thresholds) and bool(each.passages),
            each.mean_logprob or 0,
        ),
    )
    return [] if best is first else [best]


async def divide_by_language(retry: Retry) -> list[Recognition]:
    """Detects each utterance's language, and transcribes each run of one language separately.

    The utterance likeliest to be in another language is checked first. If it shows no change of
    language, the others are not checked and nothing is retried.
    """
    whole, suspect, criteria = retry.recognition, retry.finding.window, retry.criteria
    (first,) = await retry.budget.detect_languages([suspect])
    if is_false_alarm(whole, first, criteria):
        return []
    others = [piece for piece in utterances(whole.window) if piece.bounds != suspect.bounds]
    detections = [first, *await retry.budget.detect_languages(others)]
    detections.sort(key=lambda detection: detection.window.bounds)
    parts = parts_by_language(whole, detections, criteria)
    if len(parts) == 1:
        return []
    return await retry.budget.recognize(
        [(part, Options(language_to_write(code, criteria))) for part, code in parts]
    )


async def identify_language(retry: Retry) -> list[Recognition]:
    """Runs the language detector on the block, and drops words that the model cannot have heard.

    That is so if the speech is in a language that the model failed to write, or if there is no
    speech and the model had low confidence in the words.
    """
    block, criteria = retry.finding.block, retry.criteria
    (detection,) = await retry.budget.detect_languages([block.window])
    if is_not_speech(detection, criteria.thresholds):
        return [detection] if is_guessed(block, criteria) or not block.passages else []
    spoken = unsupported_language(block, detection, criteria)
    return [Recognition(block.window, [], unsupported_language=spoken)] if spoken else []


async def name_language(retry: Retry) -> list[Recognition]:
    """Gives a short text the recording's language, or else the one that its sound suggests."""
    unnamed, criteria = retry.recognition, retry.criteria
    if criteria.main_language:
        return await retry.budget.recognize([(unnamed.window, Options(criteria.main_language))])
    (detection,) = await retry.budget.detect_languages([unnamed.window])
    chances = likeliest_languages_of(unnamed, detection, criteria)
    (named,) = await retry.budget.recognize([(unnamed.window, Options(next(iter(chances))))])
    return [replace(named, language_probabilities=chances)]


def _halves_at_pause(window: Window) -> list[Window]:
    pause = main_pause(window)
    return halves(window, pause) if pause else []


@dataclass(frozen=True)
class Rule:
    """How a problem is handled: the fallbacks in order, and what happens if none of them helps.

    `warning` is None in two cases. Either the problem is only a suspicion, which is dismissed if a
    retry does no better, or a later check reports whatever remains of it.
    """

    fallbacks: tuple[Fallback, ...] = ()
    warning: WarningCode | None = None
    # The warning's text is "The sound from 1.0 s to 2.0 s", followed by this.
    message: str = ""
    drops_words: bool = False


RULES: dict[Problem, Rule] = {
    Problem.NOT_SPEECH: Rule(
        (halve_if_clear_voice,),
        WarningCode.SOUND_SKIPPED,
        "seems to be music or noise, and was not transcribed",
        drops_words=True,
    ),
    Problem.BRIEF_NOISE: Rule(drops_words=True),
    Problem.MIXED_LANGUAGES: Rule((divide_by_language,)),
    Problem.DOUBTFUL_LANGUAGE: Rule((compare_languages,)),
    Problem.UNKNOWN_LANGUAGE: Rule(
        (),
        WarningCode.UNCERTAIN_WORDS,
        "is in no language that the model recognised, so its words may be wrong",
    ),
    Problem.EXCLUDED_LANGUAGE: Rule(
        (),
        WarningCode.OTHER_LANGUAGE,
        "seems to be in {spoken!r}, but was written as {written!r}. To mend that, {remedy}",
    ),
    Problem.UNNAMED_LANGUAGE: Rule((name_language,)),
    Problem.SUSPECT_LANGUAGE: Rule((identify_language,)),
    Problem.UNSUPPORTED_LANGUAGE: Rule(
        (),
        WarningCode.OTHER_LANGUAGE,
        "seems to be in {spoken!r}, which the model could not write, so it was left out",
        drops_words=True,
    ),
    Problem.UNEXPECTED_LANGUAGE: Rule(
        (),
        WarningCode.OTHER_LANGUAGE,
        "is in {spoken!r}, which the job did not expect, and was written in that language",
    ),
    Problem.LOOP: Rule(
        (halve_at_pause, halve_anywhere, raise_temperature),
        WarningCode.OUTPUT_LOOPED,
        "has text that repeats itself and may be wrong",
    ),
    Problem.CUT_OFF: Rule(
        (halve_at_pause, halve_anywhere, raise_temperature),
        WarningCode.OUTPUT_CUT_OFF,
        "ran out of tokens, so words are missing",
    ),
    Problem.NO_WORDS: Rule((halve_at_pause, halve_anywhere)),
    Problem.SKIPPED_SENTENCE: Rule((halve_at_pause,)),
    Problem.FAR_TOO_FEW_WORDS: Rule(
        (halve_at_pause, alone),
        WarningCode.SPEECH_NOT_TRANSCRIBED,
        "has far fewer words than its voice suggests",
    ),
    Problem.FEW_WORDS: Rule((narrow_for_more_words,)),
    Problem.GUESSED_WORDS: Rule(
        (), WarningCode.UNCERTAIN_WORDS, "has words that the model guessed"
    ),
    Problem.GAP: Rule(
        (alone,),
        WarningCode.SPEECH_NOT_TRANSCRIBED,
        "has a voice for which the model gave no words",
    ),
}
# This rule gives the warning when the retries run out on a problem whose own rule has none.
UNCHECKED = Rule(
    (), WarningCode.UNCERTAIN_WORDS, "has doubtful words, and its window had no retries left"
)
