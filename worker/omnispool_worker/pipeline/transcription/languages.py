"""Choosing the language of a stretch that holds only one."""

import math

from omnispool_worker.pipeline.attempt import all_of
from omnispool_worker.pipeline.transcription.checks import has_far_too_few_words
from omnispool_worker.pipeline.transcription.recognizers.prompted import Draft, Drafter

SURE = 0.9
# A model wavers between these in one speaker's sentences, so they count as one.
_NEAR_RELATIVES = [{"hi", "ur"}, {"no", "nn"}, {"id", "ms"}, {"sr", "hr", "bs"}, {"zh", "yue"}]
_SURE_OF_A_RELATIVE = 0.95
# "Yeah" and "ja" sound alike, and accents make for confident mistakes in a few words.
_MIN_SECONDS_TO_DIFFER, _MIN_SECONDS_TO_BE_SURE = 1.2, 3
_CLOSE_TO_THE_TOP = 0.4
_UNSURE = 0.5
NO_IDEA = 0.25
_POSSIBLE = 0.005
# These are added to a transcript's mean log-probability.
_FOR_THE_MAIN_LANGUAGE, _FOR_EACH_LOG_OF_DETECTION, _FOR_MISSING_WORDS = 0.1, 0.1, -0.5


def heard_languages(drafter: Drafter, draft: Draft) -> dict[str, float]:
    """Returns how likely each language is, the likeliest first."""
    heard = draft.transcription.language_probabilities
    weighed = {code: chance * weight_of(drafter, code) for code, chance in heard.items()}
    return _as_shares(weighed, unlisted=max(0, 1 - sum(heard.values())))


def believed_languages(drafter: Drafter, draft: Draft) -> dict[str, float]:
    """Returns the same within the job's `languages`."""
    heard, allowed = heard_languages(drafter, draft), drafter.spec.languages
    return _as_shares({c: heard[c] for c in allowed if c in heard}, 0) if allowed else heard


def _as_shares(chances: dict[str, float], unlisted: float) -> dict[str, float]:
    total = sum(chances.values()) + unlisted or 1
    return {code: chances[code] / total for code in sorted(chances, key=lambda c: -chances[c])}


def weight_of(drafter: Drafter, language: str) -> float:
    """Returns how far the model is believed when it names this language."""
    is_expected = language == drafter.spec.language or language in (drafter.spec.languages or [])
    return 1 if is_expected else drafter.family.language_weights.get(language, 1)


def count_as_one(drafter: Drafter, language: str | None, other: str | None) -> bool:
    """Says whether they are the same, or near relatives that the job does not ask to tell apart."""
    pair = {language, other}
    related = any(pair <= group for group in _NEAR_RELATIVES)
    return language == other or (related and not pair <= set(drafter.spec.languages or []))


def has_clear_language(drafter: Drafter, draft: Draft) -> bool:
    """Says whether one language is well ahead, as it is even for a strong accent."""
    top, rival, *_ = *heard_languages(drafter, draft).values(), 0, 0
    return not top or (top >= _UNSURE and rival < _CLOSE_TO_THE_TOP * top)


def candidates(drafter: Drafter, draft: Draft, main: str | None) -> list[str]:
    """Returns the languages whose transcripts are worth comparing. Most often there is one."""
    believed, seconds = believed_languages(drafter, draft), draft.window.voiced_seconds
    if not believed:
        return []
    top, *others = believed
    main = main or top
    if count_as_one(drafter, top, main) and top != main:
        return [top if believed[top] >= _SURE_OF_A_RELATIVE else main]
    is_too_short = seconds < _MIN_SECONDS_TO_DIFFER and believed[top] < SURE
    if is_too_short or (believed[top] < NO_IDEA and top != main):
        return [main]
    if believed[top] >= SURE and (top == main or seconds >= _MIN_SECONDS_TO_BE_SURE):
        return [top]
    close = [code for code in others if believed[code] >= _CLOSE_TO_THE_TOP * believed[top]]
    found = [top, *(code for code in close[:1] if not count_as_one(drafter, code, top))]
    if believed.get(main, 0) >= _POSSIBLE or seconds < _MIN_SECONDS_TO_BE_SURE:
        found.append(main)
    # English is spoken with more accents than any other language, and they scatter the detection.
    if believed[top] < _UNSURE and "en" in (drafter.spec.languages or ["en"]):
        found.append("en")
    return list(dict.fromkeys(found))


async def in_best_language(drafter: Drafter, draft: Draft, main: str | None) -> Draft:
    """Returns this draft or, if its language is wrong or doubtful, the best of the candidates'."""
    languages, believed = candidates(drafter, draft, main), believed_languages(drafter, draft)
    others = await all_of(
        [drafter.draft(draft.window, code) for code in languages if code != draft.language]
    )

    def score(candidate: Draft) -> tuple[bool, float]:
        passages, language = candidate.passages, candidate.language or ""
        points = candidate.mean_logprob or 0.0
        points += _FOR_EACH_LOG_OF_DETECTION * math.log(max(believed.get(language, 0), _POSSIBLE))
        points += _FOR_THE_MAIN_LANGUAGE * (language == main)
        if has_far_too_few_words(candidate.window, passages):
            points += _FOR_MISSING_WORDS
        return candidate.usable and bool(passages), points

    return max(
        [draft, *others] if draft.language in languages else others, key=score, default=draft
    )
