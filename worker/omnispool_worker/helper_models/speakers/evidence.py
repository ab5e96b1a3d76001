"""The clips of all windows, gathered into the arrays that clustering works on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from omnispool_worker.helper_models.messages import WindowVoices
from omnispool_worker.media.audio.mixing import FRAME_SECONDS, Samples
from omnispool_worker.media.audio.windows import Indices, Mask


@dataclass(frozen=True)
class Evidence:
    """Holds a row for each clip, which is a few seconds of one voice in one chunk of a window."""

    embeddings: Samples
    clip_seconds: Samples  # the speech without overlap that the clip's embedding was made from
    seconds: Samples  # the same, but divided among the overlapping chunks that hold that sound
    chunks: Indices
    voices: Indices  # each clip's voice, numbered within its window
    together: sparse.csr_array  # (clip, clip): seconds of the same sound in different chunks
    apart: sparse.csr_array  # (clip, clip): seconds as different voices of one chunk


def activity_of(window: WindowVoices) -> Mask:
    """Returns (clip, frame) for when each clip is spoken."""
    speaks = np.zeros((len(window.chunk_of_clip), len(window.sources)), bool)
    for clip, first, end in window.activity:
        speaks[clip, first:end] = True
    return speaks


def coverage_of(window: WindowVoices) -> Samples:
    """Returns how many chunks hold each frame."""
    coverage = np.zeros(len(window.sources), np.float32)
    for first, end in window.chunks:
        coverage[first:end] += 1
    return coverage


def gather_evidence(windows: list[WindowVoices]) -> Evidence:
    """Joins windows that each have at least one voice."""
    seconds, together, apart = zip(*map(_relations, windows), strict=True)
    first_chunks = np.cumsum([0, *(len(window.chunks) for window in windows[:-1])])
    return Evidence(
        embeddings=np.concatenate([window.embeddings for window in windows]),
        clip_seconds=np.concatenate([window.seconds_alone for window in windows]),
        seconds=np.concatenate(seconds),
        chunks=np.concatenate(
            [first + w.chunk_of_clip for first, w in zip(first_chunks, windows, strict=True)]
        ),
        voices=np.concatenate([window.voice_of_clip for window in windows]),
        together=sparse.block_diag(together, "csr"),
        apart=sparse.block_diag(apart, "csr"),
    )


def _relations(window: WindowVoices) -> tuple[Samples, sparse.csr_array, sparse.csr_array]:
    speaks = activity_of(window).astype(np.float32)
    in_one_chunk = window.chunk_of_clip[:, None] == window.chunk_of_clip
    alone = speaks * (in_one_chunk @ speaks == 1)
    coverage = coverage_of(window)
    seconds = (alone / coverage).sum(axis=1) * FRAME_SECONDS
    together = (alone / coverage**2) @ alone.T * FRAME_SECONDS * ~in_one_chunk
    apart = np.minimum.outer(seconds, seconds) * in_one_chunk
    apart *= window.voice_of_clip[:, None] != window.voice_of_clip
    return seconds, sparse.csr_array(together), sparse.csr_array(apart)
