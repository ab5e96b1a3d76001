import asyncio
from types import SimpleNamespace

import pytest

from omnispool.schemas.requests import JobSpec
from omnispool.words import split_words
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.pipeline.transcription.recognizer import Passage, RecognizedWord
from omnispool_worker.pipeline.transcription.segments import make_segments
from tests.support.listener import voice, voice_with_pauses


def spelt(token_ids):
    return "".join(map(chr, token_ids))


def segments_of(window, passages, **options):
    attempt = SimpleNamespace(spec=JobSpec(task="transcribe", model="m", inputs=[], **options))
    recognizer = SimpleNamespace(
        apply_hint=lambda _, passages: asyncio.sleep(0, passages), text_of=spelt
    )
    return asyncio.run(make_segments(attempt, recognizer, window, passages))


def timed(text, said=None, **options):
    """The segments of a passage whose words take 0.5 s each. A "|" is a pause of 0.4 s."""
    words, now = [], 0
    for index, phrase in enumerate(text.split("|")):
        now += 0.4 * bool(index)
        for word in split_words(phrase):
            words.append(RecognizedWord(word, 0.9, (now, now + 0.5)))
            now += 0.5
    window, text = voice((0, 30)), text.replace("|", "")
    tokens = list(map(ord, said or text))
    return segments_of(
        window, [Passage(window, text, tokens, [-1] * len(tokens), words)], **options
    )


def untimed(window, *spans, **options):
    """The segments of passages that each have a start, an end and a text, as Whisper's do."""
    passages = []
    for index, (start, end, text) in enumerate(spans):
        sound = window[round(start / FRAME_SECONDS) : round(end / FRAME_SECONDS)]
        tokens = list(map(ord, f" {text}"))
        passages.append(Passage(sound, text, tokens, [-index] * len(tokens)))
    return segments_of(window, passages, **options)


def test_a_recognizers_own_word_times_are_mapped_past_cut_silence_and_need_no_aligner():
    window = voice((10, 12), (500, 503))
    words = [RecognizedWord("Hello? ", 0.9, (0.5, 1.5)), RecognizedWord("Yes.", 0.4, (3, 4))]
    segments = segments_of(window, [Passage(window, "Hello? Yes.", [], [], words)], words=True)
    assert [segment.text for segment in segments] == ["Hello?", "Yes."]
    assert [
        (round(word.start, 1), round(word.end, 1), word.probability)
        for segment in segments
        for word in segment.words
    ] == [(10.5, 11.5, 0.9), (501, 502, 0.4)]


@pytest.mark.parametrize(
    "texts",
    [
        ["Is anyone there?", "Yes.", "Come in."],
        ["Mr. Lee and J. K. Ng of St. Ives owe 3.5 times more |by 9 a.m. on Monday."],
        ["Am 3. Mai ist es zu spät."],
        ["We chose plan B.", "|It worked."],
        ["If it rains, |the ferry waits", "|||until it stops."],
        ["Well, " + "on and " * 6 + "on it went,", "and |then " + "more and " * 10 + "more."],
        ["on and " * 7 + "on", "|" + "more and " * 10 + "more"],
        ["la " * 19 + "la"] * 2,
    ],
    ids=["sentences", "no end", "ordinal", "initial", "pause", "clause", "breath", "no break"],
)
def test_timed_words_are_cut_alike_whether_or_not_the_job_gives_them(texts):
    plain, with_words = timed(" ".join(texts)), timed(" ".join(texts), words=True)
    assert [segment.text for segment in plain] == [text.replace("|", "") for text in texts]
    assert plain == [segment.model_copy(update={"words": None}) for segment in with_words]
    for segment in with_words:
        assert " ".join(word.word for word in segment.words) == segment.text
        assert (segment.start, segment.end) == (segment.words[0].start, segment.words[-1].end)


def test_a_segment_has_the_tokens_of_what_was_said_though_it_is_written_otherwise():
    said = [
        "It is twelve hundred and forty seven dollars",
        "so ask mister Lee.",
        "Twenty two left.",
    ]
    segments = timed(
        "It is $1,247 |||so ask Mr. Lee. 22 left.", " ".join(said), segment_details=True
    )
    assert [spelt(segment.details.tokens).strip() for segment in segments] == said


def test_the_pieces_of_a_sentence_are_joined_and_a_piece_is_cut_where_a_sentence_ends():
    window = voice_with_pauses((0, 4), (4.4, 8))
    first, second = untimed(
        window,
        (0, 2, "The ferry leaves the"),
        (2, 6, "harbour at nine. Please be there"),
        (6, 8, "in good time."),
        segment_details=True,
    )
    assert first.text == "The ferry leaves the harbour at nine."
    assert second.text == "Please be there in good time."
    assert [first.start, first.end, second.start, second.end] == pytest.approx(
        [0, 4, 4.4, 8], abs=0.1
    )
    assert [spelt(s.details.tokens).strip() for s in (first, second)] == [first.text, second.text]
    assert first.details.avg_logprob == pytest.approx(-18 / 39)


def test_pieces_stay_apart_at_a_long_pause_and_in_a_long_sentence():
    window = voice_with_pauses((0, 2), (3.3, 24))
    spans = [(0, 2.5, "So"), (2.5, 8, "we went"), (8, 14, "up the hill,"), (14, 24, "and down.")]
    texts = [segment.text for segment in untimed(window, *spans)]
    assert texts == ["So", "we went up the hill,", "and down."]


def test_a_script_without_spaces_is_joined_without_one():
    window = voice_with_pauses((0, 2), (2.7, 6))
    (segment,) = untimed(window, (0, 4.7, "今日は雨で、明日は晴れて"), (4.7, 6, "暑いです。"))
    assert segment.text == "今日は雨で、明日は晴れて暑いです。"
