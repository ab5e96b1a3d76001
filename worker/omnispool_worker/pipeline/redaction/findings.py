"""Searches a transcript for each kind of private detail."""

from collections.abc import Iterator, Sequence

from omnispool.schemas.requests import RedactionKind
from omnispool.schemas.results import Segment
from omnispool_worker.helper_models.messages import Entities
from omnispool_worker.pipeline.redaction.dates import find_dates, find_expiries
from omnispool_worker.pipeline.redaction.emails import find_emails
from omnispool_worker.pipeline.redaction.masking import Finding, joined_texts
from omnispool_worker.pipeline.redaction.names import (
    find_names,
    find_places,
    find_spelt_words,
    introduced_names,
)
from omnispool_worker.pipeline.redaction.numbers import find_numbers
from omnispool_worker.pipeline.redaction.runs import find_runs
from omnispool_worker.pipeline.redaction.symbols import find_symbols


def find_details(
    segments: list[Segment],
    kinds: Sequence[RedactionKind],
    languages: frozenset[str],
    entities: Entities,
) -> Iterator[Finding]:
    """Yields the findings. Of two with the same range, the first gives the label."""
    if not segments:
        return
    texts = joined_texts(segments)
    names = {*entities.names, *(name for each in texts for name in introduced_names(each.text))}
    for joined in texts:
        text = joined.text
        runs = list(find_runs(text, find_symbols(text, languages)))
        if "email" in kinds:
            yield from joined.findings(find_emails(text, languages), "email")
        if "number" in kinds:
            yield from joined.findings(find_expiries(text, runs, languages), "number")
        if "date" in kinds:
            yield from joined.findings(find_dates(text, runs, languages), "date")
        if "number" in kinds:
            yield from joined.findings(find_numbers(text, runs), "number")
        if "name" in kinds:
            yield from joined.findings(find_spelt_words(text, runs), "name")
            yield from joined.findings(find_names(text, names), "name")
        if "place" in kinds:
            yield from joined.findings(find_places(text, entities.places), "place")
