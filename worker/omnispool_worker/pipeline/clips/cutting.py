"""Cutting a job's clips out of its sound, and storing them as one archive."""

import asyncio
import statistics
import tarfile
from collections import deque
from functools import partial
from typing import IO

import numpy as np

from omnispool.datasets.clip_archives import Clip, add_clip
from omnispool.schemas.results import Result, WarningCode
from omnispool.text import join_phrases
from omnispool_worker.media.audio.copying import SoundBlock, encode_clip
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.clips.utterances import Utterance, find_utterances
from omnispool_worker.pipeline.redaction.sound import spans_to_silence
from omnispool_worker.pipeline.sound_copies import SoundCopy, store_copy

_BYTES_A_SECOND = 2 * 48_000


async def cut_clips(attempt: Attempt, result: Result) -> None:
    """Sets `result.artifacts["clips"]`, if the job wants clips. It must follow any redaction."""
    options, start = attempt.spec.clips, attempt.wanted.start
    if options is None:
        return
    end = start + result.duration
    utterances = await asyncio.to_thread(find_utterances, result.segments, options, start, end)
    if utterances:
        silent = (
            await asyncio.to_thread(spans_to_silence, result, end) if attempt.spec.redact else []
        )
        writer_to = partial(_ClipWriter, result, utterances, silent, options.format, start)
        size = round(_BYTES_A_SECOND * sum(each.end - each.start for each in utterances))
        copy = SoundCopy("clips", "The clips' archive", "store", size, writer_to, as_recorded=True)
        await store_copy(attempt, result, copy)


class _ClipWriter:
    """A `SoundWriter` that cuts each utterance's clip from the sound and adds it to a tar file.

    Sound that precedes the next clip is dropped, to save memory.
    """

    def __init__(
        self,
        result: Result,
        utterances: list[Utterance],
        silent_spans: list[tuple[float, float]],
        file_format: str,
        start: float,
        file: IO[bytes],
    ) -> None:
        self._due, self._silent_spans = deque(utterances), np.array(silent_spans).reshape(-1, 2)
        self._format, self._start, self._language = file_format, start, result.language
        self._channels_cancel = any(w.code == WarningCode.OPPOSITE_PHASE for w in result.warnings)
        self._archive = tarfile.TarFile(fileobj=file, mode="w")
        self._sound: Samples = np.zeros((0, 1), np.float32)
        self._rate = self._dropped = 0

    def add(self, block: SoundBlock) -> None:
        parts = [self._sound, block.samples] if len(self._sound) else [block.samples]
        self._sound, self._rate = np.concatenate(parts), block.rate
        while self._due and self._place_of(self._due[0].end) <= len(self._sound):
            self._write(self._due.popleft())
        needless = min(self._place_of(self._due[0].start) if self._due else 2**62, len(self._sound))
        self._sound, self._dropped = self._sound[needless:], self._dropped + needless

    def finish(self) -> None:
        # Clips can remain unwritten, since a word's end time may be a little past the sound's end.
        while self._due:
            self._write(self._due.popleft())
        self._archive.close()

    def _place_of(self, seconds: float) -> int:
        return max(0, round((seconds - self._start) * self._rate) - self._dropped)

    def _write(self, utterance: Utterance) -> None:
        first, channel = self._place_of(utterance.start), utterance.segment.channel
        sound = self._sound[first : self._place_of(utterance.end)]
        if not len(sound):
            return
        if channel is None and not self._channels_cancel:
            mono = sound.mean(axis=1)
        else:
            mono = sound[:, min(channel or 0, sound.shape[1] - 1)].copy()
        spans = self._silent_spans
        for start, end in spans[(spans[:, 0] < utterance.end) & (spans[:, 1] > utterance.start)]:
            mono[max(0, self._place_of(start) - first) : self._place_of(end) - first + 1] = 0
        facts = {
            "duration": round(len(mono) / self._rate, 6),
            "text": join_phrases([word.word for word in utterance.words]),
            "speaker": utterance.segment.speaker,
            "channel": channel,
            "language": utterance.segment.language or self._language,
            "confidence": round(statistics.fmean(w.probability for w in utterance.words), 4),
            "sample_rate": self._rate,
            # Always a float: a data set reader that infers types refuses a mix of 0 and 0.5.
            "start": float(utterance.start),
            "end": float(utterance.end),
        }
        encoded = encode_clip(mono, self._rate, self._format)
        add_clip(self._archive, f"{len(self._due)}", Clip(facts, self._format, encoded))
