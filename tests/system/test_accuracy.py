"""whisper-base on 60 real clips: separately, joined, and far apart."""

import jiwer
import numpy as np
import pytest

from benchmarks.corpus import load_clips, normalise, read_samples, word_error_rate
from tests.support.media import RATE, SHARED, needs_recordings, wav

pytestmark = [pytest.mark.engine, pytest.mark.slow, needs_recordings]


@pytest.fixture(scope="module")
def clips():
    return load_clips(SHARED / "speech/test-other")


@pytest.fixture(scope="module")
def client(cluster):
    with cluster.running(cluster.worker("whisper-base", module=None, lease_seconds=120)):
        yield cluster.client


@pytest.fixture(scope="module")
def separate_error_rate(client, clips):
    jobs = [client.submit(clip.path, model="whisper-base") for clip in clips]
    texts = [client.wait(job.id, 500).result.text for job in jobs]
    return word_error_rate([clip.reference for clip in clips], texts)


def misplacements(segments, clips, spans):
    """For each segment's first and last word, how far its time is outside that word's clip."""
    references, heard = (
        [(word, owner) for owner, text in enumerate(texts) for word in normalise(text).split()]
        for texts in ([clip.reference for clip in clips], [segment.text for segment in segments])
    )
    aligned = jiwer.process_words(
        *(" ".join(word for word, _ in words) for words in (references, heard))
    )
    clips_of = {}
    for chunk in aligned.alignments[0]:
        for step in range((chunk.ref_end_idx - chunk.ref_start_idx) * (chunk.type == "equal")):
            segment, clip = (
                heard[chunk.hyp_start_idx + step][1],
                references[chunk.ref_start_idx + step][1],
            )
            clips_of.setdefault(segment, []).append(clip)
    return [
        max(0, spans[clip][0] - time, time - spans[clip][1])
        for index, found in clips_of.items()
        for time, clip in ((segments[index].start, found[0]), (segments[index].end, found[-1]))
    ]


@pytest.mark.parametrize("silence_share", [0, 2])
def test_one_recording_is_as_accurate_and_its_times_are_where_the_speech_is(
    client, clips, separate_error_rate, silence_share, tmp_path
):
    sounds = [read_samples(clip.path) for clip in clips]
    padded = [np.pad(sound, (0, silence_share * len(sound))) for sound in sounds]
    starts = np.cumsum([0, *map(len, padded[:-1])]) / RATE
    spans = [
        (start, start + len(sound) / RATE) for start, sound in zip(starts, sounds, strict=True)
    ]
    (path := tmp_path / "joined.wav").write_bytes(wav(np.concatenate(padded)))
    result = client.wait(client.submit(path, model="whisper-base").id, 500).result
    rate = word_error_rate([" ".join(clip.reference for clip in clips)], [result.text])
    distances = misplacements(result.segments, clips, spans)
    print(f"{rate:.2f}% against {separate_error_rate:.2f}%; the furthest: {sorted(distances)[-5:]}")
    assert rate <= separate_error_rate + 2
    assert max(distances) <= 1
