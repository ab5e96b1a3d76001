"""The languages in which each kind of private detail can be found."""

from omnispool.models.languages import LANGUAGES
from omnispool.settings import Settings
from omnispool_worker.helper_models.weights import chosen_entry
from omnispool_worker.pipeline.redaction import emails
from omnispool_worker.pipeline.redaction.number_words import can_spell


def languages_by_kind(settings: Settings) -> dict[str, list[str]]:
    spelt = sorted(filter(can_spell, LANGUAGES))
    named = list(chosen_entry(settings, "entities").languages)
    by_rules = {"number": spelt, "date": spelt, "email": sorted(emails.LANGUAGES)}
    return by_rules | {"name": named, "place": named}
