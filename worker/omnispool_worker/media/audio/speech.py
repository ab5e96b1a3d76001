"""A file as windows of speech, ready to be transcribed."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import InputSummary, WarningCode
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, FRAME_SECONDS, SILENT_PEAK, Samples
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.audio.voice_detection import VoiceDetector
from omnispool_worker.media.audio.windows import MIN_VOICED_FRAMES, Window, WindowPacker
from omnispool_worker.media.container import Media, MediaLimits
from omnispool_worker.media.decoder.messages import DecodingReport

_BLOCK_SAMPLES = 128 * FRAME_SAMPLES
_NOTABLE_SKIP_SECONDS = 10


@dataclass(frozen=True)
class SpeechWindow:
    """Holds a window with its channel and its place in the file."""

    window: Window
    channel: int | None
    progress: float  # the share of the file that lies before this window's end
    more_to_come: bool  # False once the file is read to its end


class _Channel:
    """One channel's way from samples to windows."""

    def __init__(self, samples_before: int, voice_detection: bool) -> None:
        first_frame, remainder = divmod(samples_before, FRAME_SAMPLES)
        self.packer = WindowPacker(first_frame)
        self._detector = VoiceDetector() if voice_detection else None
        self._pending = np.zeros(remainder, np.float32)

    def feed(self, samples: Samples) -> Iterator[Window]:
        self._pending = np.concatenate([self._pending, samples])
        # A short last block would have its level judged from too little, so one is held back.
        while len(self._pending) >= 2 * _BLOCK_SAMPLES:
            block, self._pending = np.split(self._pending, [_BLOCK_SAMPLES])
            yield from self._pack(block)

    def finish(self) -> Iterator[Window]:
        if len(self._pending):
            padding = -len(self._pending) % FRAME_SAMPLES + MIN_VOICED_FRAMES * FRAME_SAMPLES
            yield from self._pack(np.pad(self._pending, (0, padding)))
        yield from self.packer.finish()

    def _pack(self, block: Samples) -> Iterator[Window]:
        frames = block.reshape(-1, FRAME_SAMPLES)
        if self._detector:
            return self.packer.feed(frames, self._detector.probabilities(frames))
        # Any sound counts, and is drawn out so that the shortest is not dropped as a click.
        sounding = (np.abs(frames).max(axis=1) > SILENT_PEAK).astype("f4")
        drawn_out = np.convolve(sounding, np.ones(MIN_VOICED_FRAMES, "f4"))[: len(frames)]
        return self.packer.feed(frames, np.minimum(drawn_out, 1))


@dataclass(frozen=True)
class DecodeSpeech:
    """Tells a decoder to turn a file into windows of speech."""

    name: str
    limits: MediaLimits
    track: int | None = None
    split: bool = False
    voice_detection: bool = True

    def run(self, file: io.RawIOBase) -> Iterator[SpeechWindow | DecodingReport | None]:
        """Yields the windows and then a report, with None as a sign of life between them."""
        media = Media(file, self.name, self.limits)
        tracks = media.audio_tracks(self.track)
        if not tracks:
            raise media.fault(Code.NO_AUDIO, f"has no audio track; its kind is {media.kind}.")
        outcomes: list[DecodingReport | PermanentFault] = []
        # A track that is silent or will not decode gives no window, so the next can stand in.
        for track in tracks:
            if outcomes:
                media = Media(file, self.name, self.limits)
            reader = AudioReader(media, track, self.split)
            try:
                yield from self._windows(media, reader)
            except PermanentFault as fault:
                if fault.code != Code.UNREADABLE_MEDIA:
                    raise
                outcomes.append(fault)
                continue
            if self.track is None:
                media.note_other_tracks(track)
            summary = InputSummary(kind=media.kind, duration=reader.duration, track=track)
            outcomes.append(DecodingReport(summary, media.notices))
            if reader.peak > SILENT_PEAK:
                outcomes.reverse()
                break
        best = min(outcomes, key=lambda outcome: isinstance(outcome, PermanentFault))
        if isinstance(best, PermanentFault):
            raise best
        yield best

    def _windows(self, media: Media, reader: AudioReader) -> Iterator[SpeechWindow | None]:
        channels: list[_Channel] = []

        def labelled(window: Window, channel: int, more_to_come: bool) -> SpeechWindow:
            progress = media.fraction_done(int(window.sources[-1]) * FRAME_SECONDS, reader.seconds)
            return SpeechWindow(window, channel if self.split else None, progress, more_to_come)

        for block in reader.blocks():
            while len(channels) < block.shape[1]:
                channels.append(_Channel(reader.samples_read - len(block), self.voice_detection))
            block = np.pad(block, ((0, 0), (0, len(channels) - block.shape[1])))
            for index, channel in enumerate(channels):
                yield from (
                    labelled(window, index, True) for window in channel.feed(block[:, index])
                )
            yield None
        for index, channel in enumerate(channels):
            yield from (labelled(window, index, False) for window in channel.finish())
        skipped = max(channel.packer.loud_seconds_skipped for channel in channels)
        if skipped >= _NOTABLE_SKIP_SECONDS:
            media.warn(
                WarningCode.SOUND_SKIPPED,
                f"has {skipped:.0f} s of sound with no detected voice, such as music or noise, "
                "which was not transcribed. Set `voice_detection` to false to include it.",
            )
