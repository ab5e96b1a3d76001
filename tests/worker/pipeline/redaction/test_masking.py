import io

import av
import numpy as np

from omnispool.schemas.results import Notice, Result, WarningCode
from omnispool_worker.helper_models.messages import Entities
from omnispool_worker.media.audio.copying import SilencedFlac, SoundBlock
from omnispool_worker.pipeline.redaction.findings import find_details
from omnispool_worker.pipeline.redaction.masking import mask
from omnispool_worker.pipeline.redaction.sound import spans_to_silence
from tests.support.media import RATE
from tests.support.results import spoken


def hide_numbers(*segments):
    findings = find_details(list(segments), ["number"], frozenset({"en"}), Entities([], []))
    redactions = mask(list(segments), findings)
    return Result(text="", duration=60, inputs=[], segments=segments, redactions=redactions)


def test_the_words_of_a_finding_become_one_with_their_times():
    result = hide_numbers(spoken("It is one two three four, thanks.", 10, 1))
    (segment,) = result.segments
    assert segment.text == "It is [NUMBER], thanks."
    assert [(w.word, w.start, w.end) for w in segment.words[2:]] == [
        ("[NUMBER],", 12, 16),
        ("thanks.", 16, 17),
    ]
    assert [(each.kind, each.start, each.end) for each in result.redactions] == [("number", 12, 16)]


def test_a_number_goes_on_across_segments_and_across_what_another_says():
    result = hide_numbers(
        spoken("It is seven one", 0, speaker="A"),
        spoken("Let me find a pen for that.", 5, speaker="B"),
        spoken("five", 10, speaker="A"),
        spoken("nine. That is all.", 40, speaker="A"),
    )
    assert [segment.text for segment in result.segments] == [
        "It is [NUMBER]",
        "Let me find a pen for that.",
        "[NUMBER]",
        "[NUMBER]. That is all.",
    ]


def silent_seconds(result):
    stretches = spans_to_silence(result, 30)
    return [s for s in range(30) if any(start <= s + 0.5 <= end for start, end in stretches)]


def test_the_silence_reaches_to_the_neighbours_and_covers_what_was_not_written_down():
    result = hide_numbers(spoken("Call", 1, 1), spoken("1234", 5, 1), spoken("now " * 21, 9, 1))
    lost = Notice(code=WarningCode.SPEECH_NOT_TRANSCRIBED, message="", start=20, end=22)
    result.warnings = [lost, Notice(code=WarningCode.SOUND_SKIPPED, message="", start=25, end=26)]
    assert silent_seconds(result) == [*range(2, 9), 20, 21, 25]


def test_sound_far_from_any_word_is_silenced_though_no_warning_gives_its_times():
    result = hide_numbers(
        spoken("Good morning", 4, 1, channel=0),
        spoken("to you", 8, 1, channel=0),
        spoken("I said this meanwhile", 7, 1, channel=1),
        spoken("Goodbye", 20, 1, channel=0),
    )
    result.warnings = [Notice(code=WarningCode.SOUND_SKIPPED, message="")]
    assert silent_seconds(result) == [0, 1, 2, *range(12, 19), *range(22, 30)]


def test_with_no_words_all_is_silenced_even_if_the_track_starts_late():
    ((start, end),) = spans_to_silence(hide_numbers(), 30)
    assert start == 0
    assert end >= 30.5


def test_the_silence_goes_on_behind_what_another_says_between_a_numbers_groups():
    result = hide_numbers(
        spoken("Yes", 0, 1, channel=0),
        spoken("What is your number?", 2, 0.5, channel=1),
        spoken("Okay", 8, 1, channel=1),
        spoken("715-139-0787", 10, 2, channel=0),
        spoken("Right", 11, 2, channel=1),
    )
    assert silent_seconds(result) == [1, *range(4, 30)]


def test_the_copy_keeps_the_times_of_the_input_and_is_silent_where_told():
    flac = SilencedFlac(file := io.BytesIO(), [(-0.5, 1.25), (2.5, 3.5)], start=1)
    for _ in range(3):
        flac.add(SoundBlock(np.full((RATE, 2), 0.5, np.float32), RATE))
    flac.finish()
    with av.open(io.BytesIO(file.getvalue())) as copy:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in copy.decode()]).reshape(-1, 2)
    loud_quarters = (samples != 0).reshape(16, -1).mean(axis=1)
    assert loud_quarters.tolist() == [0] * 5 + [1] * 5 + [0] * 4 + [1] * 2
