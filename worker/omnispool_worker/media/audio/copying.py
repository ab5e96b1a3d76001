"""Copies an audio track, for clips, or for a FLAC file with some time spans silenced."""

import io
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, cast

import av
import numpy as np

from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.time_range import TimeRange

_BLOCK_SAMPLES = 30 * SAMPLE_RATE
_MAX_RATE = 384_000
# For an upper bound on a 16-bit stereo FLAC file's size, including frame headers and padding.
_MAX_BYTES_PER_STEREO_SAMPLE, _HEADER_BYTES = 4.2, 16_384


@dataclass(frozen=True)
class SoundBlock:
    """The next decoded samples of a track, shaped (time, channel)."""

    samples: Samples
    rate: int


@dataclass(frozen=True)
class DecodeSound:
    """A decoder request for a track's samples, by default at 16 kHz and in stereo or mono."""

    name: MediaName
    limits: MediaLimits
    track: int
    wanted: TimeRange
    as_recorded: bool = False  # keep the track's own rate and all of its channels

    def run(self, file: BlockFile) -> Iterator[SoundBlock | None]:
        """Yields the audio in blocks, and None between them to show that decoding has not hung."""
        media = Media(file, self.name, self.limits, self.wanted)
        stream = media.container.streams.audio[self.track]
        rate, channels = SAMPLE_RATE, 2 if stream.channels == 2 else 1
        if self.as_recorded:
            rate, channels = min(stream.rate or rate, _MAX_RATE), max(1, stream.channels)
        reader = AudioReader(media, self.track, rate)
        gathered: list[Samples] = []
        for block in reader.blocks():
            if block.shape[1] != channels:
                block = block.mean(axis=1, keepdims=True).repeat(channels, axis=1)
            gathered.append(block)
            yield None
            if sum(map(len, gathered)) >= _BLOCK_SAMPLES:
                yield SoundBlock(np.concatenate(gathered), rate)
                gathered = []
        yield SoundBlock(np.concatenate([np.zeros((0, channels), np.float32), *gathered]), rate)


def _frame_of(samples: Samples, layout: str, rate: int) -> av.AudioFrame:
    whole = np.rint(samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(whole.reshape(1, -1), "s16", layout)
    frame.sample_rate = rate
    return frame


def encode_clip(mono: Samples, rate: int, file_format: str) -> bytes:
    """Returns a FLAC or WAV file with 16 bits a sample."""
    file = io.BytesIO()
    with av.open(file, "w", format=file_format) as container:
        codec = "flac" if file_format == "flac" else "pcm_s16le"
        stream = cast("av.AudioStream", container.add_stream(codec, rate, layout="mono"))
        container.mux([*stream.encode(_frame_of(mono, "mono", rate)), *stream.encode(None)])
    return file.getvalue()


def largest_flac_bytes(seconds: float) -> int:
    """Returns the most bytes that a `SilencedFlac` of this duration can take."""
    return math.ceil(seconds * SAMPLE_RATE * _MAX_BYTES_PER_STEREO_SAMPLE) + _HEADER_BYTES


class SilencedFlac:
    """Writes a FLAC file in which the given time spans are silent.

    The first samples added belong at `start` seconds. The file is padded with silence up to there,
    so that its times match those of the original recording.
    """

    def __init__(self, file: IO[bytes], spans: list[tuple[float, float]], start: float) -> None:
        self._container = av.open(file, "w", format="flac")
        self._stream: av.AudioStream | None = None
        in_samples = ((int(a * SAMPLE_RATE), math.ceil(b * SAMPLE_RATE)) for a, b in spans)
        self._to_silence = deque(sorted(in_samples))
        # The sample at which the silenced spans so far end, which may lie in a later block.
        self._silent_until = 0
        self._start, self._written = round(start * SAMPLE_RATE), 0

    def add(self, block: SoundBlock) -> None:
        """Appends a block of samples. Every block must have the same number of channels."""
        samples = block.samples
        while (missing := self._start - self._written) > 0:
            self._write(np.zeros((min(missing, _BLOCK_SAMPLES), samples.shape[1]), np.float32))
        samples = samples.copy()
        samples[: max(0, self._silent_until - self._written)] = 0
        while self._to_silence and self._to_silence[0][0] < self._written + len(samples):
            start, end = self._to_silence.popleft()
            samples[max(0, start - self._written) : max(0, end - self._written)] = 0
            self._silent_until = max(self._silent_until, end)
        self._write(samples)

    def _write(self, samples: Samples) -> None:
        layout = "stereo" if samples.shape[1] == 2 else "mono"
        if self._stream is None:
            self._stream = self._container.add_stream("flac", SAMPLE_RATE, layout=layout)
        if len(samples):
            frame = _frame_of(samples, layout, SAMPLE_RATE)
            frame.pts = self._written
            self._container.mux(self._stream.encode(frame))
            self._written += len(samples)

    def finish(self) -> None:
        """Flushes the encoder and closes the file, which writes its length into the header."""
        if self._stream:
            self._container.mux(self._stream.encode(None))
        self._container.close()
