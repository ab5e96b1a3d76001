from omnispool.schemas.results import Result
from omnispool_worker.pipeline.transcription.regrouping import interleave_channels, split_by_speaker
from omnispool_worker.pipeline.transcription.speakers import name_channels
from tests.support.results import spoken


def as_one(first, second, separator=" "):
    joined = {"text": first.text + separator + second.text, "words": first.words + second.words}
    return first.model_copy(update=joined | {"end": second.end})


def test_an_answer_follows_its_question():
    caller = as_one(spoken("Yes, my debit card.", 0, channel=1), spoken("No,", 2.6, channel=1))
    agent = spoken("Anything else?", 1.5, channel=0)
    texts = [segment.text for segment in interleave_channels([caller, agent])]
    assert texts == ["Yes, my debit card.", "Anything else?", "No,"]


def test_a_murmur_does_not_cut_a_sentence():
    talk = [spoken("I would like to pay a bill.", 0, channel=1), spoken("Mm.", 0.7, channel=0)]
    assert interleave_channels(talk) == talk


def test_a_segment_never_spans_two_speakers():
    first, second = spoken("你好。", 0, speaker="A"), spoken("谢谢", 1, speaker="B")
    assert split_by_speaker(as_one(first, second, separator="")) == [first, second]


def test_names_go_by_channel_and_letters_to_the_rest():
    segments = [spoken("Hello there.", start, channel=c) for start, c in enumerate([2, 1, 0, 1])]
    result = Result(text="", duration=9, inputs=[], segments=segments)
    name_channels(result, ["agent", "A"])
    assert [(turn.speaker, turn.start) for turn in result.turns] == [
        ("B", 0), ("A", 1), ("agent", 2), ("A", 3),
    ]  # fmt: skip
    assert [(s.name, s.seconds) for s in result.speakers] == [
        ("B", 0.6),
        ("A", 1.2),
        ("agent", 0.6),
    ]
