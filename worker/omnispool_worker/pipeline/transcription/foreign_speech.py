"""Pure checks of the language, for a model that can't be told it and doesn't say which it heard.

Such a model writes a language that it lacks as gibberish, or not at all. It may also write one of
its languages as another. Identifying the language of all sound would cost too much, so that is only
done where the words are few, unsure, or in an unexpected language.
"""

from collections.abc import Iterator
from itertools import groupby

from omnispool_worker.pipeline.transcription.findings import Block, Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.languages import (
    count_as_one,
    detected_languages,
    language_to_write,
)
from omnispool_worker.pipeline.transcription.measures import clear_voice_seconds, letters
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition
from omnispool_worker.pipeline.transcription.text_languages import languages_of_text


def check_foreign_speech(recognition: Recognition, criteria: Criteria) -> Iterator[Finding]:
    if spoken := recognition.unsupported_language:
        yield Finding.in_all_of(recognition, Problem.UNSUPPORTED_LANGUAGE, spoken=spoken)
        return
    if any(passage.language is None for passage in recognition.passages):
        yield Finding.in_all_of(recognition, Problem.UNNAMED_LANGUAGE)
    for block in _between_trusted_passages(recognition, criteria):
        seconds = clear_voice_seconds(block.window, criteria.thresholds)
        is_unexpected = any(_is_unexpected(passage, criteria) for passage in block.passages)
        if is_unexpected or seconds >= criteria.thresholds.min_gap_seconds:
            yield Finding(Problem.SUSPECT_LANGUAGE, block.window, block)
    for language, run in groupby(recognition.passages, key=lambda passage: passage.language):
        if language and language_to_write(language, criteria) != language:
            passages = list(run)
            first, last = map(recognition.frames_of, (passages[0], passages[-1]))
            block = Block(recognition.window[first.start : last.stop], passages)
            yield Finding(Problem.UNEXPECTED_LANGUAGE, block.window, block, {"spoken": language})


def unsupported_language(block: Block, detection: Recognition, criteria: Criteria) -> str | None:
    """Returns the language that is spoken in the block, if the model has failed to write it."""
    limits, heard = criteria.thresholds, detected_languages(detection, criteria)
    if not block.passages and detection.no_speech_probability >= limits.no_speech:
        # This is noise. Ignore the detector's language, since it names one for any sound.
        return None
    is_long = clear_voice_seconds(block.window, limits) >= limits.sure_language_seconds
    enough = limits.unsure_language if is_long else limits.sure_language
    foreign = [code for code in heard if not _is_known(code, criteria)]
    # On noise, the probabilities of the many unsupported languages can add up to a lot. So also
    # require one of them to be likely by itself, or the model to be unsure of its words.
    if sum(heard[code] for code in foreign) >= enough and (
        is_guessed(block, criteria)
        or detection.language_probabilities[foreign[0]] >= limits.unknown_language
    ):
        return foreign[0]
    (likeliest, chance), expected = next(iter(heard.items())), _expected(criteria)
    is_told = bool(criteria.spec.language or criteria.spec.languages)
    if likeliest not in expected and chance < (enough if is_told else limits.sure_language):
        if not is_told:
            return None
        likeliest = max(expected, key=lambda code: heard.get(code, 0))
    is_miswritten = any(_cannot_be_in([likeliest], each, criteria) for each in block.passages)
    return likeliest if is_miswritten else None


def is_guessed(block: Block, criteria: Criteria) -> bool:
    logprob = Recognition(block.window, block.passages).mean_logprob
    return logprob is not None and logprob < criteria.thresholds.guessed_logprob


def likeliest_languages_of(
    recognition: Recognition, detection: Recognition, criteria: Criteria
) -> dict[str, float]:
    """Combines what the text and the sound say of the language, with the likeliest first."""
    heard = detected_languages(detection, criteria)
    spelt = languages_of_text(" ".join(each.text for each in recognition.passages), criteria)
    both = {code: spelt.get(code, 0) * heard.get(code, 0) for code in _expected(criteria) or spelt}
    total = sum(both.values()) or 1
    return {code: both[code] / total for code in sorted(both, key=lambda code: -both[code])}


def _between_trusted_passages(recognition: Recognition, criteria: Criteria) -> Iterator[Block]:
    start, doubted = 0, []
    for passage in recognition.passages:
        if _is_doubted(passage, criteria):
            doubted.append(passage)
            continue
        frames = recognition.frames_of(passage)
        if frames.start > start:
            yield Block(recognition.window[start : frames.start], doubted)
        start, doubted = frames.stop, []
    if start < len(recognition.window):
        yield Block(recognition.window[start:], doubted)


def _is_doubted(passage: Passage, criteria: Criteria) -> bool:
    limits = criteria.thresholds
    fewest_letters = limits.low_speech_rate * clear_voice_seconds(passage.window, limits)
    return (
        passage.mean_logprob < limits.suspect_logprob
        or letters([passage]) < fewest_letters
        or _is_unexpected(passage, criteria)
    )


def _is_unexpected(passage: Passage, criteria: Criteria) -> bool:
    expected = _expected(criteria)
    return bool(expected) and _cannot_be_in(expected, passage, criteria)


def _cannot_be_in(languages: list[str], passage: Passage, criteria: Criteria) -> bool:
    spelt = languages_of_text(passage.text, criteria)
    chance = sum(
        chance
        for code, chance in spelt.items()
        if any(count_as_one(code, language, criteria) for language in languages)
    )
    return chance < criteria.thresholds.possible_language


def _expected(criteria: Criteria) -> list[str]:
    spec = criteria.spec
    if spec.language:
        return [spec.language]
    return spec.languages or ([criteria.main_language] if criteria.main_language else [])


def _is_known(language: str, criteria: Criteria) -> bool:
    known = criteria.model_languages or [language]
    return any(count_as_one(language, code, criteria) for code in known)
