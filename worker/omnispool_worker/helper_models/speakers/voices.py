"""Finding the voices of one window, in chunks that overlap."""

import math

import numpy as np

from omnispool_worker.helper_models.messages import WindowVoices
from omnispool_worker.helper_models.speakers.embedding import Embedding
from omnispool_worker.helper_models.speakers.segmentation import CHUNK_FRAMES, Segmentation
from omnispool_worker.media.audio.mixing import FRAME_SECONDS, Samples, level
from omnispool_worker.media.audio.windows import Mask, Window, runs

_STRIDE_FRAMES = CHUNK_FRAMES // 4
_LEAST_FRAMES = 3
# With less speech alone than this, a clip's embedding also takes in where others talk over it.
_ENOUGH_FRAMES_ALONE = 12
_SHORTEST_CLIP_FRAMES, _LONGEST_CLIP_FRAMES = 40, 156
_PAUSE_FRAMES = 5


def find_voices(segmentation: Segmentation, embedding: Embedding, window: Window) -> WindowVoices:
    """Returns each chunk's voices as clips, each with an embedding from where it speaks alone."""
    frames = level(window.frames.reshape(-1)).reshape(window.frames.shape)
    length = min(CHUNK_FRAMES, len(frames))
    last = len(frames) - length
    starts = np.linspace(0, last, math.ceil(last / _STRIDE_FRAMES) + 1).astype(np.int64)
    chunks = np.array([frames[start : start + length].reshape(-1) for start in starts])
    loudness = np.convolve(np.square(frames).sum(axis=1), np.ones(5))[2:-2]
    owners: list[tuple[int, int]] = []
    activity, sounds, frames_alone = [], [], []
    for chunk, voices in enumerate(segmentation.activity(chunks)):
        voices = np.pad(voices, ((0, 0), (starts[chunk], last - starts[chunk])))
        is_solo = voices.sum(axis=0) == 1
        for voice in np.flatnonzero(voices.sum(axis=1) >= _LEAST_FRAMES):
            for speaks in _clips(voices[voice], is_solo, loudness):
                alone = speaks & is_solo
                used = alone if alone.sum() >= _ENOUGH_FRAMES_ALONE else speaks
                activity += [(len(owners), *span) for span in runs(speaks)]
                owners.append((chunk, chunk * len(voices) + int(voice)))
                sounds.append(frames[used].reshape(-1))
                frames_alone.append(alone.sum())
    chunk_of_clip, voice_of_clip = np.array(owners, np.int64).reshape(-1, 2).T
    return WindowVoices(
        sources=window.sources,
        chunks=np.stack([starts, starts + length], axis=1),
        chunk_of_clip=chunk_of_clip,
        voice_of_clip=voice_of_clip,
        activity=np.array(activity, np.int64).reshape(-1, 3),
        embeddings=embedding.embed(sounds) if sounds else np.empty((0, 0), np.float32),
        seconds_alone=np.array(frames_alone, np.float32) * np.float32(FRAME_SECONDS),
    )


def _clips(speaks: Mask, is_solo: Mask, loudness: Samples) -> list[Mask]:
    """Cuts a voice at its pauses, since the model often takes two similar people for one voice."""
    alone = np.flatnonzero(speaks & is_solo)
    places = np.arange(_SHORTEST_CLIP_FRAMES, len(alone) - _SHORTEST_CLIP_FRAMES)
    if not len(places):
        return [speaks]
    pauses = alone[places] - alone[places - 1]
    if pauses.max() > _PAUSE_FRAMES:
        cut = alone[places[pauses.argmax()]]
    elif len(alone) > _LONGEST_CLIP_FRAMES:
        cut = alone[places[loudness[alone[places]].argmin()]]
    else:
        return [speaks]
    is_before = np.arange(len(speaks)) < cut
    return [
        clip
        for side in (is_before, ~is_before)
        for clip in _clips(speaks & side, is_solo, loudness)
    ]
