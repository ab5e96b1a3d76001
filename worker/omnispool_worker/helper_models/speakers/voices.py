"""Finding the voices of one window in chunks that overlap, and cutting its speech into clips."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from omnispool_worker.helper_models.messages import WindowVoices
from omnispool_worker.helper_models.speakers.bands import is_narrowband, narrowed
from omnispool_worker.helper_models.speakers.embedding import Embedding
from omnispool_worker.helper_models.speakers.segmentation import (
    CHUNK_FRAMES,
    Activity,
    Segmentation,
)
from omnispool_worker.media.audio.mixing import Samples, level
from omnispool_worker.media.audio.windows import Indices, Mask, Window, runs

_CHUNKS_A_FRAME = 4
# The probabilities at which a frame counts as speech, and as two voices at once. The second is
# lower, since the model misses more overlaps than it invents.
_LIKELY_SPEECH, _LIKELY_OVERLAP = 0.5, 0.3
_LEAST_CLIP_FRAMES, _MOST_CLIP_FRAMES = 6, 94
_PAUSE_FRAMES = 5


def find_voices(segmentation: Segmentation, embedding: Embedding, window: Window) -> WindowVoices:
    """Returns each chunk's voices, and embeddings of the clips in which someone speaks alone."""
    frames = level(window.frames.reshape(-1)).reshape(window.frames.shape)
    length = min(CHUNK_FRAMES, len(frames))
    last = len(frames) - length
    count = math.ceil(last * _CHUNKS_A_FRAME / CHUNK_FRAMES) + 1
    starts = np.linspace(0, last, count).astype(np.int64)
    places = starts[:, None] + np.arange(length)
    activity = segmentation.activity(frames[places].reshape(count, -1))
    speaks = _mean(activity.speech, places) > _LIKELY_SPEECH
    at_once = speaks * (1 + (_mean(activity.overlap, places) > _LIKELY_OVERLAP))
    clips = list(_clips(frames, np.equal(at_once, 1), _changes(activity, places)))
    clip_of_frame = np.full(len(frames), -1)
    for number, clip in enumerate(clips):
        clip_of_frame[clip] = number

    def embed(sound: Samples) -> Samples:
        sounds = [sound[clip].reshape(-1) for clip in clips]
        return embedding.embed(sounds) if sounds else np.empty((0, 0), np.float32)

    return WindowVoices(
        sources=window.sources,
        at_once=np.asarray(at_once, np.uint8),
        clip_of_frame=clip_of_frame,
        chunk_starts=starts,
        voices=np.rint(100 * activity.voices).astype(np.uint8),
        embeddings=embed(frames),
        narrowband_embeddings=embed(narrowed(frames)),
        is_narrowband=np.array([is_narrowband(frames[clip]) for clip in clips], bool),
        is_utterance=np.array([_is_utterance(window, speaks, clip) for clip in clips], bool),
    )


def _is_utterance(window: Window, speaks: Mask, clip: Indices) -> bool:
    """Says whether a clip lies between two pauses, and voice detection takes it for speech too."""
    around = speaks[: clip[0]][-_PAUSE_FRAMES:], speaks[clip[-1] + 1 :][:_PAUSE_FRAMES]
    is_speech = window.probabilities[clip].mean() > _LIKELY_SPEECH
    return bool(is_speech and not np.concatenate(around).any())


def _mean(of_chunks: Samples | Mask, places: Indices) -> NDArray[np.float64]:
    """Averages (chunk, frame) values into one value for each frame of the window."""
    return np.bincount(places.ravel(), of_chunks.ravel()) / np.bincount(places.ravel())


def _changes(activity: Activity, places: Indices) -> Indices:
    """Returns the frames at which the segmentation model hears a change of voice in any chunk."""
    changes = np.zeros(places.shape, bool)
    for own, voices, speech in zip(changes, activity.voices, activity.speech, strict=True):
        spoken = np.flatnonzero(speech > 0.5)
        own[spoken[1:]] = np.diff(voices.argmax(axis=0)[spoken]) != 0
    # Chunks place the same change a few frames apart, so smooth their votes and take the peaks.
    nearby = signal.convolve(_mean(changes, places), [8, 9, 10, 9, 8], "same", "direct")
    return np.asarray(signal.find_peaks(nearby, distance=8)[0])


def _clips(frames: Samples, is_solo: Mask, changes: Indices) -> Iterator[Indices]:
    """Yields the frame indices of each clip of solo speech, cut at changes of voice and at pauses.

    Pauses count because the model often takes two similar people for one voice.
    """
    loudness = np.convolve(np.square(frames).sum(axis=1), np.ones(5))[2:-2]
    pauses = [(first + end) // 2 for first, end in runs(~is_solo) if end - first >= _PAUSE_FRAMES]
    for part in np.split(np.arange(len(frames)), sorted([*changes, *pauses])):
        if is_solo[part].sum() >= _LEAST_CLIP_FRAMES:
            yield from _cut_where_quiet(part[is_solo[part]], loudness)


def _cut_where_quiet(clip: Indices, loudness: Samples) -> list[Indices]:
    if len(clip) <= _MOST_CLIP_FRAMES:
        return [clip]
    margin = _MOST_CLIP_FRAMES // 4
    cut = margin + loudness[clip[margin:-margin]].argmin()
    return [*_cut_where_quiet(clip[:cut], loudness), *_cut_where_quiet(clip[cut:], loudness)]
