"""Second opinions on real vLLM, as whisper-base gives them by default."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.corpus import load_clips, read_samples
from omnispool_worker.families.whisper import MAX_HINT_TOKENS
from tests.support.hosting import hosting
from tests.support.media import RATE, SHARED, needs_recordings, wav
from tests.support.mixed_recordings import share_heard

pytestmark = [pytest.mark.engine, pytest.mark.slow, needs_recordings]


@pytest.fixture(scope="module")
def hosted(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper-base")
    with hosting(cluster, "whisper-base", folder, miniature=False) as hosted:
        yield hosted


@pytest.fixture(scope="module")
def clips():
    return load_clips(SHARED / "speech/test-other")


def submit_joined(hosted, clips):
    sound = np.concatenate([np.pad(read_samples(clip.path), (0, RATE)) for clip in clips])
    return hosted.submit(wav(sound), task="transcribe", language="en", max_tokens=400)


def test_the_earlier_text_fills_the_prompt_which_one_window_cannot(hosted, clips):
    outcome = hosted.outcome(submit_joined(hosted, clips))
    assert max(len(completion.token_ids) for completion in outcome.completions) < MAX_HINT_TOKENS
    assert max(request.prompt_tokens for request in outcome.requests) > MAX_HINT_TOKENS


def test_a_sentence_that_is_said_again_in_the_next_window_stays(hosted, clips):
    # A replay starts a new window. This reader's accent leaves the model unsure.
    said = [clip for clip in clips if clip.path.name.split("-")[1] == "164914"]
    pairs = list(pairwise(said))
    jobs = [submit_joined(hosted, [first, first, then]) for first, then in pairs]
    outcomes = [hosted.outcome(job) for job in jobs]
    asked_again = 0
    for (first, _), outcome in zip(pairs, outcomes, strict=True):
        asked_again += any(request.prompt_tokens > 1 for request in outcome.requests)
        replay_starts = len(read_samples(first.path)) / RATE + 0.5
        replay = [s.text for s in outcome.result.segments if s.start >= replay_starts]
        assert share_heard(first.reference, " ".join(replay)) > 0.6
    assert asked_again >= 3
