"""Finds the speech in a stream of samples, with the channels either mixed or kept apart."""

from collections.abc import Iterator, Sequence

import numpy as np

from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.media.audio.crosstalk import CrosstalkDetector
from omnispool_worker.media.audio.downmix import Downmixer, gains_for_speech
from omnispool_worker.media.audio.mixing import (
    FRAME_SAMPLES,
    FRAME_SECONDS,
    SAMPLE_RATE,
    SILENT_PEAK,
    Samples,
    widened,
)
from omnispool_worker.media.audio.replays import split_at_replays
from omnispool_worker.media.audio.voice_detection import VoiceDetector
from omnispool_worker.media.audio.windows import (
    MAX_FRAMES,
    MIN_VOICED_FRAMES,
    VOICE_THRESHOLD,
    Mask,
    Window,
    WindowPacker,
)
from omnispool_worker.media.container import Media, MediaName

_BLOCK_SAMPLES = 128 * FRAME_SAMPLES
_CONTEXT_SAMPLES = 16 * FRAME_SAMPLES
# A frame with this speech probability is certainly speech, since music never scores so high.
_NEVER_MUSIC = 0.995
_NOTABLE_SKIP_SECONDS = 10
_NOTABLE_SHARE_COPIED = 0.2


class _Channel:
    """Detects the speech of one channel and packs it into windows."""

    def __init__(self, packer: WindowPacker, voice_detection: bool) -> None:
        self.packer = packer
        self.voiced_frames = self.certain_frames = 0
        self._detector = VoiceDetector() if voice_detection else None

    def pack(self, samples: Samples, repeats: Mask) -> Iterator[Window]:
        frames = samples.reshape(-1, FRAME_SAMPLES) * ~repeats[:, None]
        if self._detector:
            probabilities = self._detector.probabilities(frames)
        else:
            # Without voice detection any sound counts as speech. Each sound is lengthened, so that
            # the packer does not drop a very short one as a click.
            sounding = (np.abs(frames).max(axis=1) > SILENT_PEAK).astype("f4")
            drawn_out = np.convolve(sounding, np.ones(MIN_VOICED_FRAMES, "f4"))[: len(frames)]
            probabilities = np.minimum(drawn_out, 1)
        probabilities = probabilities * ~repeats
        self.voiced_frames += int((probabilities >= VOICE_THRESHOLD).sum())
        self.certain_frames += int((probabilities >= _NEVER_MUSIC).sum())
        return self._checked(self.packer.feed(frames, probabilities))

    def flush_if_stale(self) -> Iterator[Window]:
        return self._checked(self.packer.flush_if_stale())

    def finish(self) -> Iterator[Window]:
        return self._checked(self.packer.finish())

    def _checked(self, windows: Iterator[Window]) -> Iterator[Window]:
        for window in windows:
            yield from split_at_replays(window) if self._detector else [window]


class SpeechFinder:
    """Turns blocks of samples, of any length and number of channels, into windows of speech."""

    def __init__(
        self, split: bool, voice_detection: bool, window_frames: int = MAX_FRAMES, start: float = 0
    ) -> None:
        self._window_frames = window_frames
        self._split, self._voice_detection = split, voice_detection
        self._channels: list[_Channel] = []
        self._names: Sequence[str] = []
        self._downmixer, self._crosstalk = Downmixer(), CrosstalkDetector()
        self._earlier = np.empty((0, 1), np.float32)
        # Frames are aligned to the file's start, so if `start` falls inside a frame, pad that
        # frame's beginning with silence.
        self._frames_done, before = divmod(round(start * SAMPLE_RATE), FRAME_SAMPLES)
        self._pending = np.zeros((before, 1), np.float32)
        self._gains: Samples | None = None

    @property
    def certain_seconds(self) -> float:
        """How much of the audio so far is speech beyond doubt."""
        return sum(channel.certain_frames for channel in self._channels) * FRAME_SECONDS

    @property
    def earliest_held(self) -> int:
        """The earliest frame of the recording that a future window may contain."""
        return min([self._frames_done, *(each.packer.earliest_held for each in self._channels)])

    @property
    def skipped_seconds(self) -> float:
        """How much loud audio was left out because no voice was detected in it."""
        return max(channel.packer.loud_seconds_skipped for channel in self._channels)

    def feed(self, samples: Samples, names: Sequence[str]) -> Iterator[tuple[int, Window]]:
        """Takes (time, channel) samples, and yields (channel, window) for each window they fill."""
        self._names = names
        width = max(samples.shape[1], self._pending.shape[1])
        self._pending = np.concatenate([widened(self._pending, width), widened(samples, width)])
        # Hold one block back, so that the final block is long enough for its loudness to be judged.
        while len(self._pending) >= 2 * _BLOCK_SAMPLES:
            block, self._pending = np.split(self._pending, [_BLOCK_SAMPLES])
            yield from self._pack(block, self._pending[:_CONTEXT_SAMPLES])

    def finish(self) -> Iterator[tuple[int, Window]]:
        padding = -len(self._pending) % FRAME_SAMPLES + MIN_VOICED_FRAMES * FRAME_SAMPLES
        yield from self._pack(np.pad(self._pending, ((0, padding), (0, 0))), self._pending[:0])
        for index, channel in enumerate(self._channels):
            yield from ((index, window) for window in channel.finish())

    def report(self, media: Media) -> None:
        """Adds warnings of skipped audio, and of channels that cancel or repeat each other."""
        self._downmixer.report(media)
        media.notices += skipped_sound_warnings(media.name, self.skipped_seconds)
        copied = self._crosstalk.copied_frames
        voiced = sum(channel.voiced_frames for channel in self._channels)
        if self._split and len(self._channels) == 1:
            what = "has only one channel, so there was nothing to split"
        elif voiced and copied > _NOTABLE_SHARE_COPIED * voiced:
            what = (
                f"has the same sound on several channels for {copied * FRAME_SECONDS:.0f} s, "
                "which was transcribed once"
            )
        else:
            return
        advice = "To tell people apart by their voices, use `speakers` without `channels`."
        media.warn(WarningCode.CHANNELS_NOT_SEPARATE, f"{what}. {advice}")

    def _pack(self, block: Samples, ahead: Samples) -> Iterator[tuple[int, Window]]:
        if not self._split:
            block = self._mixed(block, ahead)[:, None]
        while len(self._channels) < block.shape[1]:
            packer = WindowPacker(self._frames_done, self._window_frames)
            self._channels.append(_Channel(packer, self._voice_detection))
        self._frames_done += len(block) // FRAME_SAMPLES
        for index, repeats in enumerate(self._crosstalk.repeats(block)):
            windows = self._channels[index].pack(block[:, index], repeats)
            yield from ((index, window) for window in windows)
            # Flush a window that has stayed unfilled for long. Text is delivered in time order, so
            # a speaker who says little would otherwise hold up the text of the other channels.
            if len(self._channels) > 1:
                yield from ((index, window) for window in self._channels[index].flush_if_stale())

    def _mixed(self, block: Samples, ahead: Samples) -> Samples:
        gains = None
        if self._voice_detection and block.shape[1] > 1:
            # Include the audio on both sides, since a word may only just reach into the block.
            sound = np.concatenate([widened(self._earlier, block.shape[1]), block, ahead])
            latest, self._gains = self._gains, gains_for_speech(sound, self._names)
            # Keep the channels' gains for one more block after the speech ends, so that music on
            # other channels does not drown the last word.
            outlast = self._gains is None and latest is not None and len(latest) == block.shape[1]
            gains = latest if outlast else self._gains
            self._earlier = block[-_CONTEXT_SAMPLES:]
        return self._downmixer.mix(block, gains)


def skipped_sound_warnings(name: MediaName, seconds: float) -> list[Notice]:
    message = (
        f"{name} has {seconds:.0f} s of sound with no detected voice, such as music or noise, "
        "which was not transcribed. Set `voice_detection` to false to include it."
    )
    warning = Notice(code=WarningCode.SOUND_SKIPPED, message=message)
    return [warning] if seconds >= _NOTABLE_SKIP_SECONDS else []
