"""Redacts the segments around a correction, and silences in the sound whatever is newly hidden."""

import asyncio
from functools import partial

from omnispool.schemas.results import Result
from omnispool.transcripts.hiding import LABEL, labels_in
from omnispool_worker.media.audio.copying import SilencedFlac, largest_flac_bytes
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.redaction.apply import find_in
from omnispool_worker.pipeline.redaction.masking import mask
from omnispool_worker.pipeline.redaction.sound import spans_around
from omnispool_worker.pipeline.sound_copies import SoundCopy, store_copy


async def redact_correction(attempt: Attempt, excerpt: Result) -> Result:
    """Redacts a corrected excerpt in place, and returns it.

    The attempt's input, if it has one, is the corrected job's redacted sound. On entry,
    `excerpt.redactions` lists the job's existing redactions. On return, it lists only the new ones.
    """
    segments = excerpt.segments
    languages = {segment.language or excerpt.language or "en" for segment in segments}
    findings = [
        finding
        for finding in await find_in(attempt, segments, frozenset(languages))
        if not LABEL.fullmatch(
            f"[{segments[finding.segment].text[finding.start : finding.end].strip('[]')}]"
        )
    ]
    await asyncio.to_thread(mask, segments, findings)
    excerpt.redactions = [
        each for each in labels_in(segments) if each not in (excerpt.redactions or [])
    ]
    if excerpt.redactions and attempt.sources:
        spans = spans_around(segments, excerpt.redactions)
        writer_to = partial(SilencedFlac, spans=spans, start=0)
        size = largest_flac_bytes(excerpt.inputs[0].end)
        excerpt.inputs[0].track = 0
        await store_copy(
            attempt, excerpt, SoundCopy("audio", "The sound", "redact", size, writer_to)
        )
    return excerpt
