from hypothesis import given
from hypothesis import strategies as st

from omnispool.schemas.requests import ClipOptions
from omnispool.schemas.results import Segment, Word
from omnispool_worker.pipeline.clips.utterances import find_utterances

TIMINGS = st.tuples(st.integers(0, 150), st.integers(5, 120))  # a pause and a word, in 10 ms
SEGMENTS = st.lists(st.tuples(st.sampled_from("AB"), st.lists(TIMINGS, min_size=1, max_size=20)))


@given(SEGMENTS, st.sampled_from([0, 1.5]), st.sampled_from([2, 5]))
def test_a_clip_has_whole_words_of_one_speaker_and_no_part_of_another(spoken, least, most):
    segments, now = [], 0
    for speaker, timings in spoken:
        words = []
        for pause, length in timings:
            start, now = now + pause, now + pause + length
            words.append(Word(word=speaker, start=start / 100, end=now / 100, probability=1))
        times = {"start": words[0].start, "end": words[-1].end}
        segments.append(Segment(text="", speaker=speaker, words=words, **times))
    all_words = [word for segment in segments for word in segment.words]
    options = ClipOptions(min_seconds=least, max_seconds=most)
    clips = find_utterances(segments, options, 0, now / 100)
    for clip in clips:
        assert least <= round(clip.end - clip.start, 3) <= most
        assert [w for w in all_words if w.start < clip.end and w.end > clip.start] == clip.words
        assert clip.start <= clip.words[0].start and clip.words[-1].end <= clip.end
        assert {word.word for word in clip.words} == {clip.segment.speaker}
    assert least or [word for clip in clips for word in clip.words] == all_words
