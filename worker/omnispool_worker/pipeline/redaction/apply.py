"""Applies a job's `redact` option to its finished transcript."""

import asyncio
from functools import partial
from textwrap import wrap

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Result, Segment, WarningCode
from omnispool.transcripts.text import text_of
from omnispool.transcripts.timeline import screen_segments
from omnispool_worker.helper_models.messages import Entities, FindEntities
from omnispool_worker.pipeline.attempt import Attempt, task_group
from omnispool_worker.pipeline.redaction import emails
from omnispool_worker.pipeline.redaction.findings import find_details
from omnispool_worker.pipeline.redaction.masking import Finding, joined_texts, mask
from omnispool_worker.pipeline.redaction.number_words import can_spell
from omnispool_worker.pipeline.redaction.sound import store_redacted_sound

# Passages are short because the NER model misses more in long texts. A call takes few passages so
# that other jobs get their turn, and a job makes a few calls at once to keep the helpers busy.
_CHARACTERS_PER_PASSAGE, _PASSAGES_PER_CALL, _CALLS_AT_ONCE = 400, 4, 4


async def redact(attempt: Attempt, result: Result) -> None:
    """Redacts the result in place. Raises if a requested kind cannot be found in its language."""
    if not attempt.spec.redact:
        return
    languages = _languages_of(attempt, result)
    await check_languages(attempt, languages)
    # Search speech and on-screen text together, so that a name found in one is hidden in both.
    said, on_screen = result.segments, screen_segments(result.shots or [])
    segments = [*said, *on_screen.values()]
    findings = await find_in(attempt, segments, languages)
    spoken = [finding for finding in findings if finding.segment < len(said)]
    result.redactions = await asyncio.to_thread(mask, said, spoken)
    result.text = await asyncio.to_thread(text_of, said)
    if on_screen:
        await asyncio.to_thread(mask, segments, [f for f in findings if f.segment >= len(said)])
    for index, shot in enumerate(result.shots or []):
        if index in on_screen and on_screen[index].text != shot.text:
            shot.text, shot.keyframe = on_screen[index].text, None
    if attempt.spec.redact_audio and result.inputs[0].track is not None:
        await store_redacted_sound(attempt, result)


async def find_in(
    attempt: Attempt, segments: list[Segment], languages: frozenset[str]
) -> list[Finding]:
    kinds, entities = attempt.spec.redact or [], Entities([], [])
    if {"name", "place"} & set(kinds):
        entities = await _find_entities(attempt, segments)
    return await asyncio.to_thread(list, find_details(segments, kinds, languages, entities))


async def check_languages(attempt: Attempt, languages: frozenset[str]) -> None:
    """Raises unless every kind in `redact` is supported in all of these languages."""
    for kind in attempt.spec.redact or []:
        if kind in ("number", "date"):
            unable, advice = {code for code in languages if not can_spell(code)}, ""
        elif kind == "email":
            unable = set(languages - emails.LANGUAGES)
            advice = f" It can in: {', '.join(sorted(emails.LANGUAGES))}."
        else:
            entry = (await attempt.model_helpers.weights("entities")).entry
            unable = set(languages) - set(entry.languages)
            advice = (
                f" {entry.name} knows: {', '.join(entry.languages)}. OMNISPOOL_ENTITIES_MODEL "
                "chooses another."
            )
        if unable:
            if not attempt.spec.language:
                advice += " If that language was misheard, set `language`."
            raise _cannot_redact(
                f"`{kind}` cannot be found in {', '.join(sorted(unable))}.{advice}"
            )


def _languages_of(attempt: Attempt, result: Result) -> frozenset[str]:
    on_screen = {result.language or "en"} if screen_segments(result.shots or []) else set()
    if attempt.spec.task == "translate":
        return frozenset({"en", *on_screen})
    for warning in result.warnings:
        if warning.code == WarningCode.OTHER_LANGUAGE:
            raise _cannot_redact(warning.message)
    languages = {segment.language or result.language or "" for segment in result.segments}
    if "" in languages:
        raise _cannot_redact(
            f"{attempt.entry.name} does not say which language it heard. Set `language`."
        )
    return frozenset(languages | on_screen)


def _cannot_redact(reason: str) -> PermanentFault:
    message = f"The transcript cannot be redacted, so none is kept. {reason}"
    return PermanentFault(Code.CANNOT_REDACT, message)


async def _find_entities(attempt: Attempt, segments: list[Segment]) -> Entities:
    weights, found = await attempt.model_helpers.weights("entities"), Entities([], [])
    passages = await asyncio.to_thread(_passages, segments)
    firsts = iter(range(0, len(passages), _PASSAGES_PER_CALL))

    async def keep_a_helper_busy() -> None:
        for first in firsts:
            command = FindEntities(weights, passages[first : first + _PASSAGES_PER_CALL])
            some: Entities = await attempt.ask_model_helper("redact", command)
            found.names.extend(some.names)
            found.places.extend(some.places)

    async with task_group() as group:
        for _ in range(_CALLS_AT_ONCE):
            group.create_task(keep_a_helper_busy())
    return found


def _passages(segments: list[Segment]) -> list[str]:
    """Cuts the text into passages for the NER model.

    Each speaker's words are taken separately, since an interruption can cut a name in two.
    """
    whole, *each_speakers = joined_texts(segments)
    cut = partial(wrap, width=_CHARACTERS_PER_PASSAGE // 2, break_on_hyphens=False)
    passages = []
    for joined in each_speakers or [whole]:
        halves = cut(joined.text)
        # Passages overlap by half, so that every word has context on both sides in one of them.
        passages += [" ".join(halves[at : at + 2]) for at in range(max(1, len(halves) - 1))]
    return list(filter(None, passages))
