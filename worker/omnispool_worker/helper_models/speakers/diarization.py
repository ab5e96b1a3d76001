"""Settling who speaks when, once every window's voices are known."""

import numpy as np

from omnispool.schemas.requests import MAX_SPEAKERS
from omnispool_worker.helper_models.messages import (
    HELPER_MESSAGES,
    Diarization,
    SettleSpeakers,
    WindowVoices,
)
from omnispool_worker.helper_models.speakers.clustering import cluster_voices
from omnispool_worker.helper_models.speakers.evidence import gather_evidence
from omnispool_worker.helper_models.speakers.turns import (
    Turn,
    join_turns,
    speakers_of_words,
    vote,
    words_outside_turns,
)


def settle_speakers(command: SettleSpeakers) -> Diarization:
    """Returns the turns, and a speaker for each word. Each word overlaps a turn of its speaker."""
    windows = [HELPER_MESSAGES.decode(window) for window in command.windows]
    least, most = command.min_speakers or 1, command.max_speakers or MAX_SPEAKERS
    turns, doubt = find_turns(windows, command.same_voice_distance, least, most)
    times = command.word_times_ms / 1000
    of_words = speakers_of_words(turns, times, command.word_ends)
    turns = join_turns([*turns, *words_outside_turns(turns, times, of_words)])
    # Number the speakers by their first words, which is the order that a reader sees them in.
    in_order = dict.fromkeys([*of_words, *(speaker for _, _, speaker in turns)])
    numbers = {speaker: number for number, speaker in enumerate(in_order)}
    return Diarization(
        turns=[(round(start, 3), round(end, 3), numbers[who]) for start, end, who in turns],
        word_speakers=[numbers[speaker] for speaker in of_words],
        other_count=len(numbers) + doubt if doubt else None,
    )


def find_turns(
    windows: list[WindowVoices], distance: float, least: int, most: int
) -> tuple[list[Turn], int]:
    """Returns turns of `least` to `most` speakers, and by how many that count may be out."""
    windows = [window for window in windows if len(window.embeddings)]
    if not windows:
        return [], 0
    speakers, doubt = cluster_voices(gather_evidence(windows, distance), least, most)
    by_window = np.split(speakers, np.cumsum([len(w.embeddings) for w in windows[:-1]], dtype=int))
    spans = (span for w, own in zip(windows, by_window, strict=True) for span in vote(w, own))
    return join_turns(spans), doubt
