import html
import re
import unicodedata
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import example, given, settings
from hypothesis import strategies as st

from omnispool.formats.options import RenderOptions
from omnispool.formats.subtitles import cues as layout
from omnispool.formats.subtitles.tokens import width
from omnispool.formats.table import render
from omnispool.schemas.requests import SubtitleOptions
from omnispool.schemas.results import Result, Segment
from tests.support.results import spoken

words = st.one_of(
    st.sampled_from(["-->", "<b>", "&amp;", "\n\n", "{\\an8}", "7", "x" * 90, "録音です。" * 12]),
    st.text(st.characters(categories=["L", "N", "P", "S", "Z", "Cc"]), max_size=12),
)
segments = st.lists(
    st.builds(
        lambda start, length, text, channel: Segment(
            start=start, end=start + length, text=" ".join(text), channel=channel
        ),
        st.floats(0, 20) | st.floats(0, 90_000),
        st.floats(0, 30),
        st.lists(words, max_size=25),
        st.none() | st.integers(0, 1),
    ),
    max_size=6,
)


layouts = st.builds(
    SubtitleOptions,
    max_line_width=st.integers(10, 60),
    max_lines=st.integers(1, 3),
    labels=st.booleans(),
)


@st.composite
def conversations(draw):
    """People who talk over each other, in words that are numbered so that each is known again."""
    segments, numbers = [], iter(range(1000))
    for speaker in draw(st.lists(st.sampled_from(["A", "B", "Dr. Ada King-Noel"]), unique=True)):
        time = draw(st.floats(0, 3))
        for endings in draw(st.lists(st.lists(st.sampled_from([*"   ,.?"]), min_size=1))):
            text = " ".join(f"w{next(numbers)}x{ending}".strip() for ending in endings)
            segments.append(spoken(text, time, draw(st.floats(0.02, 0.9)), speaker=speaker))
            time = segments[-1].end + draw(st.floats(0, 2))
    return sorted(segments, key=lambda segment: segment.start)


def make_cues(segments, **options):
    return layout.make_cues(segments, SubtitleOptions(**options))


def as_file(name, segments, **options):
    result = Result(text="", duration=0, inputs=[], segments=segments)
    return render(result, name, RenderOptions(subtitles=SubtitleOptions(**options))).decode()


def lines_of(text, **options):
    cues = make_cues([Segment(start=0, end=20, text=text)], **options)
    return [line for cue in cues for line in cue.lines]


@given(segments)
@example([Segment(start=1, end=1, text="a"), Segment(start=1, end=1, text="b")])
def test_any_segments_make_valid_ordered_short_cues(segments):
    cues = make_cues([segment for segment in segments if segment.text])  # as the files do
    assert all(cue.start_ms < cue.end_ms for cue in cues)
    assert all(earlier.end_ms <= later.start_ms for earlier, later in pairwise(cues))
    assert all(1 <= len(cue.lines) <= 2 and max(map(width, cue.lines)) <= 42 for cue in cues)

    as_srt = list(srt.parse(as_file("srt", segments)))
    assert [round(cue.start.total_seconds() * 1000) for cue in as_srt] == [c.start_ms for c in cues]
    assert not any("<" in cue.content or "{\\" in cue.content for cue in as_srt)
    as_vtt = webvtt.from_string(as_file("vtt", segments))
    shown = [re.sub("[\u200f\u202b\u202c]", "", html.unescape(cue.text)) for cue in as_vtt]
    assert shown == ["\n".join(cue.lines) for cue in cues]


@settings(max_examples=150)
@given(conversations(), layouts)
def test_cues_hold_every_word_once_in_order_and_within_the_limits(segments, options):
    cues = layout.make_cues(segments, options)
    for speaker in {segment.speaker for segment in segments}:
        said = [word.word for s in segments if s.speaker == speaker for word in s.words]
        parts = [part for cue in cues for part in cue.parts if part.speaker == speaker]
        shown = "".join(line for part in parts for line in part.caption.lines)
        assert shown.replace(" ", "") == "".join(said)
    for cue in cues:
        assert 1 <= len(cue.lines) <= options.max_lines
        assert max(map(width, cue.lines)) <= options.max_line_width
        assert 0 <= cue.start_ms < cue.end_ms
    assert all(earlier.end_ms <= later.start_ms for earlier, later in pairwise(cues))


@given(segments, layouts)
def test_any_text_is_kept_whole_within_any_limits(segments, options):
    segments = [segment.model_copy(update={"channel": None}) for segment in segments[:1]]
    cues = layout.make_cues(segments, options)
    blanks = re.compile(r"[\s\x00-\x1f\x7f-\x9f]")
    shown = "".join(line for cue in cues for line in cue.lines)
    assert blanks.sub("", shown) == blanks.sub("", "".join(segment.text for segment in segments))
    assert all(len(cue.lines) <= options.max_lines for cue in cues)
    assert all(width(line) <= options.max_line_width for cue in cues for line in cue.lines)


def test_a_long_segment_breaks_at_its_punctuation_and_shares_its_time():
    text = "This sentence is much too long for a single cue, so it is shown as two of them "
    text += "and each is easy to read."
    first, second = make_cues([Segment(start=10, end=20, text=text)])
    assert " ".join(first.lines + second.lines) == text
    assert first.lines[-1].endswith("cue,")
    assert (first.start_ms, second.end_ms) == (10_000, 20_000)
    assert 14_000 < first.end_ms == second.start_ms < 16_000


def test_cues_are_timed_by_their_words_and_break_in_a_pause():
    before = spoken("we walked along the wall of the old harbour until the evening", 1)
    after = spoken("and then the rain came in from the sea", before.end + 0.8)
    text, words = f"{before.text} {after.text}", before.words + after.words
    whole = Segment(start=before.start, end=after.end, text=text, words=words)
    first, second = make_cues([whole])
    assert (" ".join(first.lines), second.lines) == (before.text, [after.text])
    assert (first.start_ms, second.start_ms) == (1000, round(1000 * after.start))


def as_one_segment(segments):
    text, words = " ".join(s.text for s in segments), [w for s in segments for w in s.words]
    return [Segment(start=segments[0].start, end=segments[-1].end, text=text, words=words)]


def without_words(segments):
    return [segment.model_copy(update={"words": None}) for segment in segments]


def with_the_pause_in_the_first(segments):
    first, second = without_words(segments)
    return [first.model_copy(update={"end": second.start}), second]


@pytest.mark.parametrize("pause", [0.8, 1.4])
@pytest.mark.parametrize(
    "sentences", [("No.", "Thanks."), ("Is it?", "It is, yes."), ("はい。", "そう。")]
)
@pytest.mark.parametrize(
    "told",
    [
        list,
        as_one_segment,
        without_words,
        with_the_pause_in_the_first,
        lambda segments: without_words(as_one_segment(segments)),
    ],
)
def test_no_cue_runs_across_a_sentences_end_and_a_pause(told, sentences, pause):
    first = spoken(sentences[0], 1)
    second = spoken(sentences[1], first.end + pause)
    cues = make_cues(told([first, second]))
    assert [cue.lines for cue in cues] == [[first.text], [second.text]]
    assert cues[0].end_ms - cues[0].start_ms >= 700
    assert abs(cues[1].start_ms / 1000 - second.start) <= pause + 0.001


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (spoken("Plan B.", 0), spoken("Fine.", 1.4)),
        (spoken("ครับ", 0), spoken("ค่ะ", 1)),
        (spoken("No.", 0, speaker="A"), spoken("Why?", 0.9, speaker="B")),
    ],
    ids=["like an initial", "no full stop", "another speaker"],
)
def test_a_pause_parts_any_kind_of_sentences(first, second):
    cues = make_cues([first, second], labels=False)
    assert [cue.lines for cue in cues] == [[first.text], [second.text]]


@pytest.mark.parametrize(
    "segments",
    [
        [spoken("No.", 0), spoken("Thanks.", 0.4)],
        [Segment(start=0, end=0.8, text="No. Thanks.")],
        [Segment(start=0, end=4, text="At 5 p.m. on Monday")],
        [spoken("Well,", 0), spoken("maybe.", 0.9)],
    ],
)
def test_a_stop_or_a_pause_alone_makes_no_cue_that_is_too_brief(segments):
    assert len(make_cues(segments)) == 1


@pytest.mark.parametrize("title", ["Mr.", "Mrs", "Dr.", "Miss", "J."])
def test_no_line_ends_between_a_title_and_its_name(title):
    for filler in range(20):
        lines = lines_of(f"{'and so ' * filler}we met {title} Jones on the way to the old mill")
        assert any(f"{title} Jones" in line for line in lines)


def test_the_full_stop_of_a_title_is_no_place_to_break():
    text = "Yesterday evening we all went down to call on Mr. and Mrs. de Bourgh at the old house "
    cues = make_cues([spoken(text + "beside the river in town", 0)])
    assert not any(line.endswith(("Mr.", "Mrs.")) for cue in cues for line in cue.lines)


def test_a_label_gives_way_to_a_word_that_needs_the_whole_line():
    cues = make_cues([spoken("Oh, wonderful!", 0, speaker="A")], max_line_width=10, max_lines=1)
    assert [cue.lines for cue in cues] == [["[A] Oh,"], ["wonderful!"]]


def test_the_widest_layout_takes_a_long_answer():
    text = " ".join(["it is a day to go"] * 190)
    assert " ".join(lines_of(text, max_line_width=500, max_lines=10)) == text


def test_a_cue_that_fits_a_line_is_not_split():
    assert lines_of(text := "Well, this one has exactly forty-two of it") == [text]


@pytest.mark.parametrize(
    "words",
    [
        ["今日は", "コンピューター", "の", "勉強", "を", "します。"],
        ["เรา", "ไป", "โรงเรียน", "และ", "เล่น", "เกม"],
        ["မြန်မာ", "ကျောင်း", "ကို", "သွား"],
        ["ខ្ញុំ", "ទៅ", "សាលា", "រៀន"],
    ],
    ids=["Japanese", "Thai", "Burmese", "Khmer"],
)
def test_scripts_without_spaces_break_between_words(words):
    for columns in range(16, 30):
        lines = lines_of("".join(words) * 5, max_line_width=columns)
        assert "".join(lines) == "".join(words) * 5
        assert not any(unicodedata.category(line[0])[0] in "MP" for line in lines)
        assert not any(line[-1] in "เแโใไ្" for line in lines)
        assert sum(line.count(words[1]) for line in lines) == 5


def test_a_short_cue_is_held_for_as_long_as_the_gap_allows():
    first, second, _ = make_cues([spoken("No.", 1), spoken("Yes.", 5), spoken("Maybe so.", 9)])
    assert (first.end_ms - first.start_ms, second.start_ms) == (1000, 5000)


def test_two_who_speak_at_once_share_a_cue_that_can_be_read():
    talk = [
        spoken("Is there anything else?", 1, speaker="agent"),
        spoken("No, thank you.", 1.2, speaker="caller"),
    ]
    (cue,) = make_cues(talk)
    assert cue.lines == ["[agent] Is there anything else?", "[caller] No, thank you."]
    assert len("".join(cue.lines)) / (cue.end_ms - cue.start_ms) * 1000 <= 25
    assert make_cues(talk, labels=False)[0].lines == [
        "- Is there anything else?",
        "- No, thank you.",
    ]


def test_vtt_names_speakers_in_voice_tags_which_a_name_cannot_leave():
    talk = [spoken("Hello.", 0, speaker="<b>Ann & Bo")]
    assert "<v &lt;b&gt;Ann &amp; Bo>Hello.</v>" in as_file("vtt", talk)
    assert "Ann" not in as_file("vtt", talk, labels=False) + as_file("srt", talk, labels=False)


def test_the_sides_of_a_call_are_labelled():
    segment = Segment(start=0, end=1, text="Hello", channel=1)
    assert "[channel 1] Hello" in as_file("srt", [segment])


@pytest.mark.parametrize(("text", "columns"), [("abc", 3), ("録音", 4), ("e\u0301", 1), ("ที่นี่", 2)])
def test_marks_take_no_room_and_wide_characters_take_two(text, columns):
    assert width(text) == columns


def test_an_accent_is_never_parted_from_its_letter():
    cues = make_cues([Segment(start=0, end=9, text="e\u0301" * 100)])
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines) == "e\u0301" * 100
    assert all(line.startswith("e") for line in lines)


def test_text_that_takes_no_room_still_gets_a_cue():
    assert len(make_cues([Segment(start=0, end=1, text="\u200b")])) == 1


def test_cues_that_crowd_each_other_are_moved_apart_to_be_read():
    talk = [
        Segment(start=5, end=7, text="I would not have thought so at all, you know.", channel=0),
        Segment(
            start=5.4, end=7.4, text="And yet that is what the doctor told us both.", channel=1
        ),
    ]
    cues = make_cues(talk)
    assert max(len("\n".join(c.lines)) * 1000 / (c.end_ms - c.start_ms) for c in cues) <= 25
