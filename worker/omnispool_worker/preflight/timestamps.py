"""Tests whether fine-tuned Whisper weights can still produce timestamps.

Most fine-tunes are trained on text alone. When made to produce timestamps, they stop early, loop or
lose words.
"""

from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import structlog

from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobSpec
from omnispool_worker import samples
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.families.base import Family, Span
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.preflight.canary import ask_engine

log = structlog.get_logger()

_MOST_TOKENS = 100
_SAME_WORDS = 0.6
_NEAR_THE_END_SECONDS = 2.5


async def choose_timestamps(entry: ModelEntry, family: type[Family], host: EngineHost) -> bool:
    """Returns whether to ask the model for timestamps.

    The catalogue entry's `timestamps` decides if it is set. Otherwise a Whisper model transcribes a
    sample with and without them, and they are used if the two transcripts agree.
    """
    if entry.timestamps is not None or not issubclass(family, Whisper):
        return entry.timestamps is not False
    pause = np.zeros(SAMPLE_RATE // 2, np.float32)
    sentences = map(samples.speech_samples, samples.SPOKEN_WORDS)
    audio = np.concatenate([part for sentence in sentences for part in (pause, sentence)])
    spec = JobSpec(task="transcribe", model=entry.name, inputs=[])

    async def spans(gives_times: bool) -> list[Span]:
        whisper = family(replace(host.engine.model, gives_times=gives_times))
        request = replace(whisper.transcription(audio, spec, "en"), max_tokens=_MOST_TOKENS)
        return whisper.read_transcription(await ask_engine(host, request)).spans

    if are_well_timed(await spans(True), await spans(False), len(audio) / SAMPLE_RATE):
        return True
    log.warning("these weights give no usable times, so none are asked for; see `timestamps`")
    return False


def are_well_timed(timed: list[Span], plain: list[Span], seconds: float) -> bool:
    """Returns whether `timed` has about the same words as `plain`, and ends with the audio."""
    if not timed or timed[-1].end is None or abs(timed[-1].end - seconds) > _NEAR_THE_END_SECONDS:
        return False
    with_times, without = (" ".join(span.text for span in each) for each in (timed, plain))
    return SequenceMatcher(None, with_times, without).ratio() >= _SAME_WORDS
