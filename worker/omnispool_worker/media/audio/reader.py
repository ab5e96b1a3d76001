"""Decodes and resamples an audio track. Corrupt samples and gaps in timestamps become silence."""

from collections.abc import Iterator

import av
import numpy as np
import soxr

from omnispool.schemas.results import WarningCode
from omnispool.text import counted
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples
from omnispool_worker.media.audio.track import AudioTrack
from omnispool_worker.media.container import Media

# Codec frames are converted in chunks, since converting each alone costs more than decoding it.
_CHUNK_SECONDS = 2
_MAX_SKEW_SECONDS = 0.5
# Samples beyond this are treated as corrupt. The bound is far above 1 because some float files hold
# unscaled 16-bit values.
_MAX_MAGNITUDE = 1e5


class _FrameBuffer:
    """Buffers and converts consecutive frames of one sample rate, layout and sample format."""

    def __init__(self, frame: av.AudioFrame, wanted_rate: int) -> None:
        self.rate = frame.sample_rate
        self.channel_names = [channel.name for channel in frame.layout.channels]
        self.fifo = av.AudioFifo()
        # By default each resampler starts threads that live until the next garbage collection.
        self._to_float = av.AudioResampler(format="flt", threads=1)
        self.resampler = soxr.ResampleStream(self.rate, wanted_rate, len(self.channel_names))

    def take(self) -> Samples:
        """Empties the buffer, and returns its samples as floats shaped (time, channel)."""
        channels = len(self.channel_names)
        gathered = self.fifo.read()
        arrays = [
            frame.to_ndarray().reshape(-1)
            for frame in (self._to_float.resample(gathered) if gathered else [])
        ]
        samples: Samples = np.concatenate([np.empty(0, np.float32), *arrays])
        return samples.reshape(-1, channels)


class AudioReader:
    """Decodes all channels of one audio track, within the time range `media.wanted`."""

    def __init__(self, media: Media, track: int, rate: int = SAMPLE_RATE) -> None:
        self.rate = rate
        # The position in samples from the file's start, so it includes any that a seek skipped.
        self.samples_read = 0
        self.channel_names: list[str] = []  # from the latest decoded block
        self.track = AudioTrack(media, track)
        self._media = media
        self._lead_in = 0.0
        self._non_finite = 0

    @property
    def seconds(self) -> float:
        """The time in the file up to which the track has been read."""
        return self.samples_read / self.rate

    @property
    def duration(self) -> float:
        """The length to report to the user, which leaves out a short delay in the track's start."""
        wanted = self._media.wanted
        late = self._lead_in if self._lead_in < _MAX_SKEW_SECONDS and wanted.is_whole else 0
        return round(max(0, self.seconds - wanted.start - late), 3)

    def blocks(self) -> Iterator[Samples]:
        """Yields (time, channel) arrays, which are empty until the wanted range begins."""
        wanted = self._media.wanted
        self._media.check_declared_length()
        for block in self._placed():
            too_early = max(0, round(wanted.start * self.rate) - self.samples_read)
            room = (wanted.limit - self.track.drift) * self.rate - self.samples_read
            is_last = room <= len(block)
            block = block[: max(0, round(room))] if is_last else block
            self.samples_read += len(block)
            self._media.check_length(self.seconds)
            if len(block):
                # Copy the slice, since a view would keep the whole block in memory.
                yield block[too_early:].copy() if too_early else block
            if is_last:
                self.track.report_damage()
                break
        # A range that starts past the file's end yields no samples. Record the track's real length,
        # which the error message for that case quotes.
        self.samples_read = self.samples_read or round(self.track.seconds * self.rate)
        if self._non_finite:
            self._media.warn(
                WarningCode.NON_FINITE_SAMPLES,
                f"has {counted(self._non_finite, 'sample')} with NaN, infinity or a value far out "
                "of range, taken as silence.",
            )

    def _placed(self) -> Iterator[Samples]:
        buffer: _FrameBuffer | None = None
        shape = None
        for gap, frame in self.track.frames():
            new_shape = (frame.sample_rate, frame.layout.name, frame.format.name, frame.time_base)
            if buffer is None or gap or new_shape != shape:
                if buffer:
                    yield self._convert(buffer, last=True)
                begins = self.track.seconds - frame.samples / frame.rate
                # This is the first frame. After a seek, its time is later than 0.
                if buffer is None:
                    self.samples_read, self._lead_in = round((begins - gap) * self.rate), gap
                if gap:
                    yield from self._silence_until(begins)
                buffer, shape = _FrameBuffer(frame, self.rate), new_shape
            frame.pts = None  # the FIFO rejects timestamps that are not consecutive
            buffer.fifo.write(frame)
            if buffer.fifo.samples >= _CHUNK_SECONDS * buffer.rate:
                yield self._convert(buffer, last=False)
        if buffer:
            yield self._convert(buffer, last=True)

    def _silence_until(self, seconds: float) -> Iterator[Samples]:
        while (missing := round(seconds * self.rate) - self.samples_read) > 0:
            yield np.zeros((min(missing, _CHUNK_SECONDS * self.rate), 1), np.float32)

    def _convert(self, buffer: _FrameBuffer, last: bool) -> Samples:
        samples = buffer.take()
        self.channel_names = buffer.channel_names
        # Written with `not <=` so that NaN, which fails every comparison, is caught too.
        if len(samples) and not max(samples.max(), -samples.min()) <= _MAX_MAGNITUDE:
            # Zero bad samples before resampling, which would spread them to their neighbours.
            bad = ~(np.abs(samples) <= _MAX_MAGNITUDE)
            self._non_finite += int(bad.sum())
            samples[bad] = 0
        if buffer.rate == self.rate:
            return samples
        resampled: Samples = buffer.resampler.resample_chunk(samples, last=last)
        return resampled
