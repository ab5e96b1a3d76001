"""Telling a text's language from its spelling, for a model that does not report it."""

from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from omnispool_worker.pipeline.transcription.findings import Criteria


@cache
def text_classifier(among: tuple[str, ...] | None) -> LanguageIdentifier:
    classifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    classifier.set_languages([code for code in classifier.labels if code in (among or [code])])
    return classifier


def languages_of_text(text: str, criteria: Criteria) -> dict[str, float]:
    """Returns the probability of each language that the model knows, the likeliest first."""
    return dict(text_classifier(criteria.model_languages).rank(text))


def sure_language_of(text: str, criteria: Criteria) -> dict[str, float]:
    """Returns the text's language with its probability, or nothing if that is in doubt."""
    code, chance = next(iter(languages_of_text(text, criteria).items()))
    return {code: chance} if chance >= criteria.thresholds.sure_language else {}


def languages_of_sentences(
    sentences: list[str], otherwise: str | None, criteria: Criteria
) -> list[str | None]:
    """Returns each sentence's language. A sentence too short to show it takes a neighbour's."""
    own = [next(iter(sure_language_of(text, criteria)), None) for text in sentences]
    language = next(filter(None, own), otherwise)
    return [language := code or language for code in own]
