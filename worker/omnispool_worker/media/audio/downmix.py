"""Mixes channels down to mono without cancelling or drowning speech."""

from collections.abc import Sequence

import numpy as np

from omnispool.schemas.results import WarningCode
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, SAMPLE_RATE, Samples
from omnispool_worker.media.audio.voice_detection import CERTAIN_VOICE, VoiceDetector
from omnispool_worker.media.container import Media

_SPEECH_PROBABILITY, _MIN_SPEECH_FRAMES = 0.5, 4
# Channels without speech are turned down until together they are 20 dB below the speech.
_BACKGROUND_LEVEL = 0.1
# Channels that correlate this strongly hold the same sound, so none needs turning down.
_SAME_SOUND_CORRELATION = 0.9
_SHARE_IN_THE_CENTRE = 0.8
# A channel has pauses, as speech does, if its quiet frames have under this share of the power of
# its loud frames.
_PAUSE_POWER_RATIO = 0.003


class Downmixer:
    """Averages channels, or takes the loudest where opposite phases would cancel out.

    Channel labels are ignored, because recorders label any six channels as 5.1.
    """

    def __init__(self) -> None:
        self._cancelled_samples = 0

    def mix(self, channels: Samples, gains: Samples | None = None) -> Samples:
        """Returns mono from (time, channel) samples, weighting each channel by its gain."""
        if channels.shape[1] == 1:
            return channels[:, 0]
        weights = np.ones(channels.shape[1], np.float32) if gains is None else gains
        weights = weights / np.float32(len(weights))
        mix = channels @ weights
        # A mix with far less energy than one of its channels means that the channels cancel.
        parts = np.einsum("tc,tc->c", channels, channels) * weights**2
        if mix @ mix < 0.25 * parts.max() and np.sqrt(parts.max() / len(mix)) > 3e-5:
            self._cancelled_samples += len(mix)
            return np.ascontiguousarray(channels[:, parts.argmax()])
        return mix

    def report(self, media: Media) -> None:
        if self._cancelled_samples:
            media.warn(
                WarningCode.OPPOSITE_PHASE,
                "has channels that cancel each other for "
                f"{self._cancelled_samples / SAMPLE_RATE:.1f} s. The loudest one was used there.",
            )


def gains_for_speech(sound: Samples, names: Sequence[str]) -> Samples | None:
    """Returns gains that turn down the channels without speech, or None if there is no need."""
    products = sound.T @ sound
    levels = np.sqrt(np.diag(products))
    if (np.abs(products) >= _SAME_SOUND_CORRELATION * np.outer(levels, levels)).all():
        return None
    frames = sound[: len(sound) // FRAME_SAMPLES * FRAME_SAMPLES].T.reshape(
        len(levels), -1, FRAME_SAMPLES
    )
    scores = np.stack([VoiceDetector().probabilities(channel) for channel in frames])
    speech = scores >= _SPEECH_PROBABILITY
    speaks = speech.sum(axis=1) >= _MIN_SPEECH_FRAMES
    # Some music is detected as voice, though seldom with certainty. If any channel has certain
    # speech, the others count as speech only if they are certain too or have pauses.
    is_certain = speaks & (2 * (scores >= CERTAIN_VOICE).sum(axis=1) > speech.sum(axis=1))
    if is_certain.any():
        quiet, loud = np.percentile(np.square(frames).mean(axis=2), [30, 90], axis=1)
        speaks &= is_certain | (quiet < _PAUSE_POWER_RATIO * loud)
    if len(names) == len(speaks) > 2 and "FC" in names:
        # In a film, channels that repeat the centre's dialogue under music count as background.
        centre = names.index("FC")
        repeats = (speech & speech[centre]).sum(axis=1) >= _SHARE_IN_THE_CENTRE * speech.sum(axis=1)
        repeats &= products[centre] > (1 - _SAME_SOUND_CORRELATION) * levels * levels[centre]
        repeats[centre] = False
        speaks &= ~repeats
    if not speaks.any():
        return None
    turned_down = min(1, _BACKGROUND_LEVEL * levels[speaks].max() / (levels[~speaks].sum() + 1e-9))
    return np.where(speaks, 1, turned_down).astype(np.float32)
