"""Second opinions on real vLLM, where a window opens with the words that the last one ended on."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.corpus import load_clips, read_samples
from tests.support.hosting import hosting
from tests.support.media import RATE, SHARED, needs_recordings, wav
from tests.support.mixed_recordings import share_heard

pytestmark = [pytest.mark.engine, pytest.mark.slow, needs_recordings]


def test_a_sentence_that_is_said_again_in_the_next_window_stays(cluster, tmp_path):
    clips = load_clips(SHARED / "speech/test-other")
    # A replay starts a new window. This reader's accent leaves the model unsure.
    said = [clip for clip in clips if clip.path.name.split("-")[1] == "164914"]
    pairs = list(pairwise(said))
    sounds = [
        np.concatenate([np.pad(read_samples(c.path), (0, RATE)) for c in (first, first, then)])
        for first, then in pairs
    ]
    setting = "second_opinions = true"
    with hosting(cluster, "whisper-base", tmp_path, setting, miniature=False) as hosted:
        fields = {"task": "transcribe", "language": "en", "max_tokens": 400}
        outcomes = list(map(hosted.outcome, [hosted.submit(wav(s), **fields) for s in sounds]))
    asked_again = 0
    for (first, _), outcome in zip(pairs, outcomes, strict=True):
        asked_again += any(request.prompt_tokens > 1 for request in outcome.requests)
        replay_starts = len(read_samples(first.path)) / RATE + 0.5
        replay = [s.text for s in outcome.result.segments if s.start >= replay_starts]
        assert share_heard(first.reference, " ".join(replay)) > 0.6
    assert asked_again >= 3
