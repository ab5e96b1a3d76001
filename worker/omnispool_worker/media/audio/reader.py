"""An audio track as a stream of finite 16 kHz samples, placed on the file's own timeline."""

from collections.abc import Iterator

import av
import numpy as np
import soxr

from omnispool.schemas.results import WarningCode
from omnispool.text import counted
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples
from omnispool_worker.media.audio.track import AudioTrack
from omnispool_worker.media.container import Media

# Codec frames are gathered first: converting each alone would cost more than decoding it.
_CHUNK_SECONDS = 2
_MAX_SKEW_SECONDS = 0.5
# Some float files hold 16-bit values unscaled. Beyond this, squares would overflow.
_MAX_MAGNITUDE = 1e5


class _Run:
    """A stretch of frames with one rate, layout and sample format."""

    def __init__(self, frame: av.AudioFrame) -> None:
        self.rate = frame.sample_rate
        self.channel_names = [channel.name for channel in frame.layout.channels]
        self.fifo = av.AudioFifo()
        # Or each file would start threads, which live until the garbage is next collected.
        self._to_float = av.AudioResampler(format="flt", threads=1)
        self.resampler = soxr.ResampleStream(self.rate, SAMPLE_RATE, len(self.channel_names))

    def take(self) -> Samples:
        """All that was gathered, as (time, channel)."""
        channels = len(self.channel_names)
        gathered = self.fifo.read()
        arrays = [
            frame.to_ndarray().reshape(-1)
            for frame in (self._to_float.resample(gathered) if gathered else [])
        ]
        samples: Samples = np.concatenate([np.empty(0, np.float32), *arrays])
        return samples.reshape(-1, channels)


class AudioReader:
    """Decodes the media's range of one audio track, with all of its channels."""

    def __init__(self, media: Media, track: int) -> None:
        self.samples_read = 0  # counted from the file's start, with those that were jumped over
        self.channel_names: list[str] = []  # of the latest block that was decoded
        self.track = AudioTrack(media, track)
        self._media = media
        self._lead_in = 0.0
        self._non_finite = 0

    @property
    def seconds(self) -> float:
        """Gives the time up to which it has been read."""
        return self.samples_read / SAMPLE_RATE

    @property
    def duration(self) -> float:
        """Gives the length to report, without the moment by which a track may start late."""
        wanted = self._media.wanted
        late = self._lead_in if self._lead_in < _MAX_SKEW_SECONDS and wanted.is_whole else 0
        return round(max(0, self.seconds - wanted.start - late), 3)

    def blocks(self) -> Iterator[Samples]:
        """Yields (time, channel) arrays. On the way to the range's start they are empty."""
        wanted = self._media.wanted
        self._media.check_declared_length()
        for block in self._placed():
            too_early = max(0, round(wanted.start * SAMPLE_RATE) - self.samples_read)
            room = (wanted.limit - self.track.drift) * SAMPLE_RATE - self.samples_read
            is_last = room <= len(block)
            block = block[: max(0, round(room))] if is_last else block
            self.samples_read += len(block)
            self._media.check_length(self.seconds)
            if len(block):
                yield block[too_early:].copy() if too_early else block  # a view would keep it all
            if is_last:
                self.track.report_damage()
                break
        # A range past the end may have had no frames, and its error gives the file's length.
        self.samples_read = self.samples_read or round(self.track.seconds * SAMPLE_RATE)
        if self._non_finite:
            self._media.warn(
                WarningCode.NON_FINITE_SAMPLES,
                f"has {counted(self._non_finite, 'sample')} with NaN, infinity or a value far out "
                "of range, taken as silence.",
            )

    def _placed(self) -> Iterator[Samples]:
        run: _Run | None = None
        shape = None
        for gap, frame in self.track.frames():
            new_shape = (frame.sample_rate, frame.layout.name, frame.format.name, frame.time_base)
            if run is None or gap or new_shape != shape:
                if run:
                    yield self._convert(run, last=True)
                begins = self.track.seconds - frame.samples / frame.rate
                if run is None:  # after a seek, it is not at 0
                    self.samples_read, self._lead_in = round((begins - gap) * SAMPLE_RATE), gap
                if gap:
                    yield from self._silence_until(begins)
                run, shape = _Run(frame), new_shape
            frame.pts = None  # or the FIFO would insist on an unbroken sequence
            run.fifo.write(frame)
            if run.fifo.samples >= _CHUNK_SECONDS * run.rate:
                yield self._convert(run, last=False)
        if run:
            yield self._convert(run, last=True)

    def _silence_until(self, seconds: float) -> Iterator[Samples]:
        while (missing := round(seconds * SAMPLE_RATE) - self.samples_read) > 0:
            yield np.zeros((min(missing, _CHUNK_SECONDS * SAMPLE_RATE), 1), np.float32)

    def _convert(self, run: _Run, last: bool) -> Samples:
        samples = run.take()
        self.channel_names = run.channel_names
        # The comparison is false for NaN too.
        if len(samples) and not max(samples.max(), -samples.min()) <= _MAX_MAGNITUDE:
            # Before resampling, which would smear one bad sample over its neighbours.
            bad = ~(np.abs(samples) <= _MAX_MAGNITUDE)
            self._non_finite += int(bad.sum())
            samples[bad] = 0
        if run.rate == SAMPLE_RATE:
            return samples
        resampled: Samples = run.resampler.resample_chunk(samples, last=last)
        return resampled
