"""Real models on recordings that are read in stretches."""

from functools import partial

import numpy as np
import pytest

from benchmarks.corpus import load_clips, read_samples, word_error_rate
from tests.support.media import RATE, SHARED, Muxer, colour, needs_recordings, wav

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def speakers_at(result, times):
    return [{turn.speaker for turn in result.turns if turn.start <= t < turn.end} for t in times]


@needs_recordings
@pytest.mark.timeout(1800)
def test_stretches_give_the_words_and_the_speakers_of_the_whole(cluster):
    clips = load_clips(SHARED / "speech/test-other")
    sound = np.concatenate([read_samples(clip.path) for clip in clips])
    uri, client = cluster.put("clips/as one.wav", wav(sound)), cluster.client

    def transcribe(workers, **settings):
        start = partial(cluster.worker, "whisper-base", None, lease_seconds=120, **settings)
        with cluster.running(*(start() for _ in range(workers))):
            job = client.submit(uri, model="whisper-base", speakers=True)
            streamed = " ".join(segment.text for segment in client.stream(job.id))
        result = client.get(job.id).result
        assert streamed == " ".join(segment.text for segment in result.segments)
        errors = word_error_rate([" ".join(clip.reference for clip in clips)], [streamed])
        return result, errors, [e for e in client.events(job.id) if e.type == "step_succeeded"]

    whole, whole_errors, _ = transcribe(1, split="never")
    split, split_errors, steps = transcribe(2, split="always", stretch_seconds=45)
    times = np.arange(0, len(sound) / RATE, 0.25)
    pairs = zip(speakers_at(whole, times), speakers_at(split, times), strict=True)
    agreement = np.mean([one == other for one, other in pairs if one and other])
    print(f"{len(steps)} steps: {split_errors:.2f}% of words wrong against {whole_errors:.2f}%.")
    print(f"{len(split.speakers)} speakers against {len(whole.speakers)}, {agreement:.1%} alike.")
    assert len(steps) >= 6
    assert len({step.worker for step in steps}) == 2
    assert split_errors <= whole_errors + 0.5
    assert [each.name for each in split.speakers] == [each.name for each in whole.speakers]
    assert agreement > 0.98
    assert {segment.language for segment in split.segments} == {"en"}


def test_each_stretch_of_a_video_shows_the_model_its_own_pictures(cluster):
    muxer, model = Muxer("mp4"), "smolvlm2-256m"
    pictures = [colour(220, 0, 0) if second < 40 else colour(0, 0, 220) for second in range(70)]
    muxer.video("libx264", list(enumerate(pictures)), rate=1)
    uri, client = cluster.put("clips/red then blue.mp4", muxer.finish()), cluster.client
    ask = partial(
        client.submit, uri, model=model, prompt="What colour is the screen?", max_tokens=30
    )
    settings = {"split": "always", "stretch_seconds": 15, "lease_seconds": 120}
    with cluster.running(cluster.worker(model, None, **settings)):
        split, late = (client.wait(job.id, 500) for job in [ask(start=20), ask(start=60, end=64)])
    assert "split" in [event.type for event in client.events(split.id)]
    first, *_, last = split.result.segments
    assert (first.start, last.end) == (20, 70)
    assert "red" in first.text.lower()
    assert "blue" in last.text.lower()
    assert "blue" in late.result.text.lower()
