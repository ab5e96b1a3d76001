"""Finds the pauses in a window's speech, and cuts the window at them."""

from typing import NamedTuple

from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Window, best_cut, runs

_MIN_PAUSE_SECONDS = 0.15
# A window is split into utterances to detect each one's language. A split must leave this much
# speech on each side, since detection needs it.
_MIN_UTTERANCE_SECONDS = 1.2
_PAUSE_BETWEEN_SENTENCES_SECONDS, _LONG_UTTERANCE_SECONDS = 0.5, 6


class Pause(NamedTuple):
    frame: int  # the index, in the window, of the pause's middle frame
    seconds: float  # its length in the recording, including silence that the window leaves out


def pauses(window: Window) -> list[Pause]:
    found = [
        Pause((start + end) // 2, int(window.sources[end] - window.sources[start]) * FRAME_SECONDS)
        for start, end in runs(~window.voiced)
        if start > 0 and end < len(window)
    ]
    return [pause for pause in found if pause.seconds >= _MIN_PAUSE_SECONDS]


def main_pause(window: Window, min_voice_seconds: float = 0.3) -> Pause | None:
    """Returns a long pause near the window's middle, with enough speech on both sides."""

    def shorter_side(pause: Pause) -> float:
        return min(window[: pause.frame].voiced_seconds, window[pause.frame :].voiced_seconds)

    usable = [pause for pause in pauses(window) if shorter_side(pause) >= min_voice_seconds]
    return max(usable, key=lambda p: min(p.seconds, 1) * shorter_side(p) ** 0.25, default=None)


def halves(window: Window, pause: Pause | None) -> list[Window]:
    """Cuts the window at `pause`, or without one at the best place in its middle third.

    A half that has no speech is dropped.
    """
    cut = pause.frame if pause else best_cut(window, len(window) // 3, 2 * len(window) // 3)
    return [half for half in (window[:cut], window[cut:]) if half.voiced.any()]


def utterances(window: Window) -> list[Window]:
    """Cuts a window at its pauses into pieces that are each likely to be in one language."""
    pause = main_pause(window, _MIN_UTTERANCE_SECONDS)
    is_long = window.voiced_seconds > _LONG_UTTERANCE_SECONDS
    if pause and (is_long or pause.seconds >= _PAUSE_BETWEEN_SENTENCES_SECONDS):
        return [*utterances(window[: pause.frame]), *utterances(window[pause.frame :])]
    return [window]
