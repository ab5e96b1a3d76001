"""Pure functions that choose and check the language of sound that holds only one."""

from collections.abc import Iterator

from omnispool_worker.pipeline.transcription.findings import Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.recognizer import Recognition

# Models waver between these within one speaker's sentences, so each group counts as one language.
_NEAR_RELATIVES = [{"hi", "ur"}, {"no", "nn"}, {"id", "ms"}, {"sr", "hr", "bs"}, {"zh", "yue"}]


def detected_languages(recognition: Recognition, criteria: Criteria) -> dict[str, float]:
    """Returns each language's probability, corrected for the model's bias, the likeliest first."""
    raw = recognition.language_probabilities
    weighted = {code: chance * weight_of(code, criteria) for code, chance in raw.items()}
    return _as_shares(weighted, unlisted=max(0, 1 - sum(raw.values())))


def allowed_languages(recognition: Recognition, criteria: Criteria) -> dict[str, float]:
    """Returns `detected_languages`, narrowed to the job's `languages` if it lists any."""
    detected, allowed = detected_languages(recognition, criteria), criteria.spec.languages
    if not allowed:
        return detected
    return _as_shares({code: detected[code] for code in allowed if code in detected}, unlisted=0)


def _as_shares(chances: dict[str, float], unlisted: float) -> dict[str, float]:
    total = sum(chances.values()) + unlisted or 1
    return {code: chances[code] / total for code in sorted(chances, key=lambda c: -chances[c])}


def weight_of(language: str, criteria: Criteria) -> float:
    """Returns how far to trust a detection of this language: fully if the job names it."""
    spec = criteria.spec
    is_expected = language == spec.language or language in (spec.languages or [])
    return 1 if is_expected else criteria.language_weights.get(language, 1)


def count_as_one(language: str | None, other: str | None, criteria: Criteria) -> bool:
    """Says whether two languages are the same, or near relatives that the job does not separate."""
    pair = {language, other}
    related = any(pair <= group for group in _NEAR_RELATIVES)
    return language == other or (related and not pair <= set(criteria.spec.languages or []))


def language_to_write(spoken: str, criteria: Criteria) -> str | None:
    """Returns the language in which to write speech in `spoken`. None lets the model choose."""
    spec = criteria.spec
    return spec.language or (spoken if spoken in (spec.languages or [spoken]) else None)


def candidate_languages(recognition: Recognition, criteria: Criteria) -> list[str]:
    """Returns the languages whose transcripts are worth comparing. Most often there is one."""
    chances, seconds = allowed_languages(recognition, criteria), recognition.window.voiced_seconds
    if not chances:
        return []
    top, *others = chances
    limits, main, chance = criteria.thresholds, criteria.main_language or top, chances[top]
    if top != main and count_as_one(top, main, criteria):
        return [top if chance >= limits.sure_related_language else main]
    if chance < limits.unknown_language and top != main:
        return [main]
    is_long = seconds >= limits.sure_language_seconds
    if chance >= limits.sure_language and (top == main or is_long):
        return [top]
    close = [code for code in others if chances[code] >= limits.close_language_share * chance]
    found = [top, *(code for code in close[:1] if not count_as_one(code, top, criteria))]
    if chances.get(main, 0) >= limits.possible_language or not is_long:
        found.append(main)
    # If the detection is unsure, try English too: its many accents often confuse the detector.
    if chance < limits.unsure_language and "en" in (criteria.spec.languages or ["en"]):
        found.append("en")
    return list(dict.fromkeys(found))


def check_doubtful_language(recognition: Recognition, criteria: Criteria) -> Iterator[Finding]:
    if criteria.spec.language:
        return
    if set(candidate_languages(recognition, criteria)) - {recognition.language}:
        yield Finding.in_all_of(recognition, Problem.DOUBTFUL_LANGUAGE)


def check_unexpected_language(recognition: Recognition, criteria: Criteria) -> Iterator[Finding]:
    """Finds speech in no language that the model knows, or in one that the job has ruled out."""
    limits, written = criteria.thresholds, recognition.language
    top, chance = next(iter(detected_languages(recognition, criteria).items()), (None, 1))
    is_long = recognition.window.voiced_seconds >= limits.min_warning_seconds
    if top is None or not recognition.passages or not is_long:
        return
    is_excluded = language_to_write(top, criteria) != top
    if chance < limits.unknown_language and criteria.voice_means_words:
        yield Finding.in_all_of(recognition, Problem.UNKNOWN_LANGUAGE)
    elif (
        chance >= limits.sure_language and is_excluded and not count_as_one(top, written, criteria)
    ):
        remedy = "leave `language` out" if criteria.spec.language else "add it to `languages`"
        yield Finding.in_all_of(
            recognition, Problem.EXCLUDED_LANGUAGE, spoken=top, written=written, remedy=remedy
        )
