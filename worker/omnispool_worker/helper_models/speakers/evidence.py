"""What all windows' voices say about who is who, as arrays over the whole recording."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from omnispool_worker.helper_models.messages import WindowVoices
from omnispool_worker.media.audio.mixing import FRAME_SECONDS, Samples
from omnispool_worker.media.audio.windows import Indices, Mask


@dataclass(frozen=True)
class Evidence:
    """Holds a row for each clip."""

    embeddings: Samples
    clip_seconds: Samples  # of speech alone, from which the embedding was made
    seconds: Samples  # its share of those, since other chunks hold the same sound
    chunks: Indices
    voices: Indices  # within its window
    together: sparse.csr_array  # seconds in which two chunks' clips are the same sound
    apart: sparse.csr_array  # seconds by which one chunk tells two clips' voices apart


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
