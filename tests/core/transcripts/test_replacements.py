import pytest

from omnispool.schemas.results import Segment
from omnispool.transcripts.replacements import Replacer
from tests.support.results import spoken


def replace_words(segments, replacements):
    return Replacer(replacements).apply(segments)


@pytest.mark.parametrize(
    ("text", "replacements", "expected"),
    [
        ("FADDY  koon came.", {"Faddy Koon": "Fatty Coon"}, "Fatty Coon came."),
        ("A cat, a catalogue, a bobcat.", {"cat": "dog"}, "A dog, a catalogue, a bobcat."),
        ("Koon’s hat; don't, Don.", {"koon": "Coon", "don": "Dawn"}, "Coon’s hat; don't, Dawn."),
        ("l'avion", {"avion": "aéronef"}, "l'aéronef"),
        ("It’s here", {"it's": "It is"}, "It is here"),
        ("Die STRASSE, café", {"Straße": "Allee", "cafe\u0301": "bar"}, "Die Allee, bar"),
        ("New York and New", {"new": "Old", "new york": "NYC"}, "NYC and Old"),
        ("a b", {"a": "b", "b": "a"}, "b a"),
        ("see plus, c++ (x)", {"c++": r"\1 $0", "(x)": "<y>\nz"}, r"see plus, \1 $0 <y> z"),
        ("我们去冬景看看", {"冬景": "东京"}, "我们去东京看看"),
        ("काम कामना", {"काम": "नाम"}, "नाम कामना"),
        ("Faddy, Koon and Mr Crow", {"faddy-koon": "Fatty", "Mr. Crow": "Crow"}, "Fatty and Crow"),
        ("Hi. Um. Yes.", {"um": ""}, "Hi. Yes."),
        ("Um, it was, um, fine, um.", {"um": ""}, "it was, fine."),
    ],
)
def test_whole_words_are_replaced_in_any_case(text, replacements, expected):
    (segment,) = replace_words([Segment(start=0, end=1, text=text)], replacements)
    assert segment.text == expected


def timed(segments):
    return [(word.word, word.start, word.end) for segment in segments for word in segment.words]


def test_words_keep_their_times():
    segment = spoken("Faddy Koon, met for min and sql um ok", 0, 1)
    changes = {"faddy koon": "Fatty Coon", "met for min": "metformin", "sql": "S Q", "um": ""}
    assert timed(replace_words([segment], changes)) == [
        ("Fatty", 0, 1), ("Coon,", 1, 2), ("metformin", 2, 5), ("and", 5, 6),
        ("S", 6, 6.5), ("Q", 6.5, 7), ("ok", 8, 9),
    ]  # fmt: skip


def test_a_phrase_may_straddle_two_segments_of_one_channel():
    first, second = spoken("He saw Faddy", 0, 1, channel=0), spoken("Koon there.", 3, 1, channel=0)
    other = spoken("Koon?", 2.5, 1, channel=1)
    found = replace_words([first, other, second], {"faddy koon": "Fatty Coon"})
    assert [(s.start, s.end, s.text) for s in found] == [
        (0, 5, "He saw Fatty Coon there."),
        (2.5, 3.5, "Koon?"),
    ]


def test_a_segment_that_is_left_empty_goes():
    assert replace_words([spoken("Um.", 0)], {"um": ""}) == []
