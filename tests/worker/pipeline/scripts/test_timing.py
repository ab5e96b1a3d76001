"""A script is given the times of a transcript, in which each word takes 0.4 s."""

import random

import pytest

from benchmarks.vocabulary import made_up_words
from omnispool.errors import PermanentFault
from omnispool.formats.table import render
from omnispool.schemas.results import InputSummary, Result, Segment
from omnispool.transcripts.timing import share_time
from omnispool_worker.pipeline.scripts import matching
from omnispool_worker.pipeline.scripts.timing import apply_script

FIRST = "The harbour was quiet that morning, and Mr. O’Neil counted 25 boats."
SECOND = "The storm had taken the rest of them out past the old lighthouse."
THIRD = "The baker opened early anyway. Nobody came to buy her bread before noon."
SCRIPT = f"{FIRST}\n\n{SECOND}\n\n{THIRD}"


def timed(script, heard):
    spellings = heard.lower().replace(",", "").replace(".", "").split()
    words = [share_time([w], n / 2, n / 2 + 0.4, 0.9)[0] for n, w in enumerate(spellings)]
    seconds = len(words) / 2
    result = Result(
        text=heard,
        duration=seconds,
        inputs=[InputSummary(kind="audio", duration=seconds)],
        segments=[Segment(start=0, end=seconds, text=heard, words=words)],
    )
    apply_script(result, script)
    starts = [word.start for segment in result.segments for word in segment.words]
    assert starts == sorted(starts)
    return result


def start_of(result, word):
    return next(w.start for each in result.segments for w in each.words if w.word.startswith(word))


def warnings_of(result):
    return [(warning.code, warning.start, warning.end) for warning in result.warnings]


def test_the_users_spelling_and_paragraphs_get_the_times_of_what_was_misheard():
    heard = SCRIPT.replace("harbour", "harbor").replace("Mr. O’Neil", "mister oh kneel")
    result = timed(SCRIPT, heard.replace("25", "twenty five"))
    assert (result.text, result.warnings) == (SCRIPT, [])
    assert [start_of(result, word) for word in ("harbour", "Mr.", "25", "storm")] == [
        0.5,
        3.5,
        5.5,
        7.5,
    ]
    assert [segment.text for segment in result.segments[:2]] == [FIRST, SECOND]


def test_an_unscripted_opening_and_a_skipped_paragraph_are_reported():
    result = timed(SCRIPT, f"this is a recording of the second chapter {FIRST} {THIRD}")
    assert result.text == SCRIPT
    assert warnings_of(result) == [("only_in_sound", 0, 3.9), ("only_in_script", 9.9, 9.9)]
    assert "Words 13 to 25" in result.warnings[1].message
    assert [each.text for each in result.segments if each.unspoken] == [SECOND]
    assert (result.segments[0].start, result.segments[2].start) == (4, 10)
    assert b"storm" not in render(result, "srt")


@pytest.mark.parametrize("first_take", [SECOND, "The storm had taken the rest of oh sorry"])
def test_of_two_takes_the_last_is_timed(first_take):
    result = timed(SCRIPT, f"{FIRST} {first_take} {SECOND} {THIRD}")
    again = 6 + len(first_take.split()) / 2
    assert (result.segments[1].start, warnings_of(result)) == (
        again,
        [("only_in_sound", 6, again - 0.1)],
    )


@pytest.mark.parametrize(
    "script",
    [
        f"\ufeff1\r\n00:01:00,000 --> 00:01:04,000\r\n<i>{FIRST}</i>\r\n\r\n"
        f"2\r\n00:01:05,000 --> 00:01:09,000\r\n{SECOND}\r\n",
        f"WEBVTT\n\nNOTE drifted\n\n01:00.000 --> 01:04.000 line:0\n<v Ann>{FIRST}\n\n"
        f"01:05.000 --> 01:09.000\n{SECOND}",
        f"{FIRST}\r{SECOND}",
        f"{FIRST.replace(' and ', chr(10) + 'and ')}\n \n\n{SECOND}\n",
    ],
    ids=["srt", "vtt", "a line each", "wrapped"],
)
def test_subtitles_and_any_line_ends_give_the_same_text(script):
    assert timed(script, f"{FIRST} {SECOND}").text == f"{FIRST}\n\n{SECOND}"


def test_a_text_without_spaces_is_kept():
    script = "今天天气很好。我们去公园散步。"
    assert timed(script, "今天 天气 很好 我们 去 公园 散步").text == script


@pytest.mark.parametrize("heard", ["", f"{THIRD} {SECOND}"])
def test_another_text_fails(heard):
    with pytest.raises(PermanentFault, match="not this recording's text"):
        timed("The committee will meet in the town hall to discuss the new school.", heard)


@pytest.mark.parametrize("repeats", [1, 8])
def test_a_long_text_with_many_errors_stays_in_place_at_a_cost_in_line_with_its_length(
    monkeypatch, repeats
):
    comparisons, as_shipped = [], matching.ratio
    monkeypatch.setattr(matching, "ratio", lambda *two: comparisons.append(1) or as_shipped(*two))
    costs = []
    for count in (400, 4000):
        words, chance = made_up_words(count // repeats, 1) * repeats, random.Random(2)
        heard = ["xqz" if chance.random() < 0.15 else word for word in words]
        comparisons.clear()
        result = timed(" ".join(words), " ".join(heard))
        starts = [word.start for segment in result.segments for word in segment.words]
        assert sum(abs(start - n / 2) < 0.5 for n, start in enumerate(starts)) > 0.98 * count
        costs.append(len(comparisons))
    assert costs[1] < 15 * costs[0]
