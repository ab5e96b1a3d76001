"""The real helper models, beside a scripted engine, which like most families gives no times."""

import uuid
from itertools import pairwise

import numpy as np
import onnx
import psutil
import pytest

from benchmarks.accuracy.conversations import by_telephone
from omnispool_worker.samples import SENTENCES, deepened, speech_samples
from tests.support.cluster import eventually
from tests.support.media import RATE, SHARED, needs_recordings, silence, tone, wav
from tests.support.scripted import script
from tests.support.voices import CHANGE, ONE, OTHER, TEXT, call, dialogue, saying

pytestmark = pytest.mark.lengthy


def start(cluster, recording, **fields):
    return cluster.client.submit(cluster.put(f"voices/{uuid.uuid4()}.wav", recording), **fields)


def finish(cluster, recording, **fields):
    return cluster.client.wait(start(cluster, recording, **fields).id, 200)


def words_of(result):
    return [word for segment in result.segments for word in segment.words]


def model_helpers(worker):
    children = psutil.Process(worker.process.pid).children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "helper_models" in " ".join(child.cmdline())]


def test_words_lie_in_the_speech_on_each_side_of_a_long_silence(service):
    sound = np.concatenate([silence(3), ONE, silence(60), ONE])
    # Voice detection would know the second for a replay, and give it a window of its own.
    fields = {"words": True, "voice_detection": False, **saying(f"{TEXT} {TEXT}")}
    result = finish(service, wav(sound), **fields).result
    seconds = len(ONE) / RATE
    assert [segment.text for segment in result.segments] == [*SENTENCES.values()] * 2
    for segment in result.segments:
        assert (segment.start, segment.end) == (segment.words[0].start, segment.words[-1].end)
    for side, offset in [(result.segments[:3], 3), (result.segments[3:], 63 + seconds)]:
        assert (side[0].start, side[-1].end) == pytest.approx((offset, offset + seconds), abs=0.3)
    first, second = np.reshape([word.start for word in words_of(result)], (2, -1))
    assert second - first == pytest.approx(60 + seconds, abs=0.15)
    assert {word.probability for word in words_of(result)} == {0.7788}
    assert (result.turns, result.speakers) == (None, None)


@pytest.mark.parametrize("text", ["Well ... 😀 <b>", "♪", "".join(map(chr, range(0x4E00, 0x4F90)))])
def test_any_text_gets_times_in_order(service, text):
    result = finish(service, wav(ONE[:RATE]), words=True, **saying(text)).result
    times = [time for word in words_of(result) for time in (word.start, word.end)]
    assert all(earlier <= later for earlier, later in pairwise([0, *times, 1]))
    assert "".join(word.word for word in words_of(result)).replace(" ", "") == text.replace(" ", "")


def test_two_voices_are_told_apart_and_named(service):
    fields = {"speakers": True, "speaker_names": ["Ann"], **saying(f"{TEXT} {TEXT}")}
    result = finish(service, dialogue(), **fields).result
    assert result.text == f"[Ann] {TEXT}\n[B] {TEXT}"
    assert [word.speaker for word in words_of(result)] == ["Ann"] * 14 + ["B"] * 14
    assert all((turn.end < CHANGE) == (turn.speaker == "Ann") for turn in result.turns)
    assert all((turn.start < CHANGE) == (turn.speaker == "Ann") for turn in result.turns)
    for speaker, sound in zip(result.speakers, (ONE, OTHER), strict=True):
        assert 0.7 < speaker.seconds / (len(sound) / RATE) < 1.05  # pauses are not counted
    bounded = finish(service, dialogue(), max_speakers=1, **fields).result
    assert bounded.text == f"[Ann] {TEXT} {TEXT}"


def with_pauses(*sounds):
    """Returns them in a row, and the time of the middle of each."""
    parts = [np.concatenate([sound, silence(0.6)]) for sound in sounds]
    starts = np.cumsum([0, *map(len, parts)])
    return wav(np.concatenate(parts)), [
        (start + len(sound) / 2) / RATE for start, sound in zip(starts, sounds, strict=False)
    ]


def speakers_at(service, recording, times):
    turns = finish(service, recording, speakers=True, **saying("The river")).result.turns
    return "".join(t.speaker for time in times for t in turns if t.start <= time <= t.end)


@pytest.mark.parametrize(("voice", "speakers"), [(deepened, "ABABA"), (np.asarray, "AAAAA")])
def test_answers_of_one_word_are_credited_to_whoever_gave_them(service, voice, speakers):
    river, garden, window = map(speech_samples, SENTENCES)
    one, other = voice(garden[2400:9600]), voice(river[1600:8000])  # "garden" and "river"
    assert speakers_at(service, *with_pauses(river, one, garden, other, window)) == speakers


def test_a_voice_that_goes_on_by_telephone_is_one_person_and_another_there_is_not(service):
    river, garden, window = map(speech_samples, SENTENCES)
    called = map(by_telephone, (window, river, garden, deepened(window), deepened(garden)))
    assert speakers_at(service, *with_pauses(river, garden, window, *called)) == "AAAAAABB"


def test_too_little_speech_is_one_speaker_and_none_is_nobody(service):
    fields = {"speakers": True, "min_speakers": 2, **saying("The river")}
    result = finish(service, wav(ONE[: RATE * 7 // 10]), **fields).result
    assert (result.text, [w.code for w in result.warnings]) == ("[A] The river", ["fewer_speakers"])
    result = finish(service, wav(silence(2)), **fields).result
    assert (result.text, result.turns, result.speakers) == ("", [], [])


@pytest.mark.parametrize(
    ("fields", "names"),
    [({"speakers": True}, "AB"), ({"speaker_names": ["left", "right"]}, ["right", "left"])],
)
def test_split_channels_are_speakers(service, fields, names):
    result = finish(service, call(), channels="split", **fields, **saying(TEXT)).result
    assert result.text == "\n".join(f"[{name}] {TEXT}" for name in names)
    assert [speaker.name for speaker in result.speakers] == list(names)


@needs_recordings
def test_a_real_call_in_mono_has_its_two_sides(service):
    path = SHARED / "conversations/hvb-00d676d7058c49bb.flac"
    result = finish(service, path.read_bytes(), speakers=True, **saying("Yes.")).result
    sides = {}
    for line in path.with_suffix(".rttm").read_text().splitlines():
        _, _, _, start, length, _, _, side, *_ = line.split()
        if float(length) > 1:
            middle = float(start) + float(length) / 2
            sides.setdefault(side, set()).update(
                turn.speaker for turn in result.turns if turn.start < middle < turn.end
            )
    assert sorted(map(sorted, sides.values())) == [["A"], ["B"]]


@pytest.mark.slow
def test_helpers_start_on_demand_and_a_job_outlives_their_death_and_its_workers(
    cluster, worker, tmp_path
):
    sound = wav(np.concatenate([part for _ in range(5) for part in (ONE, OTHER, silence(5))]))
    fields = {"model": "private", "speakers": True}
    with worker(worker_model_helpers=1, lease_seconds=8) as first:
        assert finish(cluster, wav(tone(1)), model="private", **script()).result
        assert model_helpers(first) == []

        undisturbed = start(cluster, sound, **fields, **saying(TEXT))
        eventually(lambda: model_helpers(first))[0].kill()
        undisturbed = cluster.client.wait(undisturbed.id, 200)
        assert (undisturbed.attempts, len(model_helpers(first))) == (2, 1)

        log = tmp_path / "log"
        job = start(cluster, sound, **fields, **saying(TEXT, log=str(log)))
        eventually(lambda: cluster.sql("SELECT FROM job_checkpoints WHERE job_id = :id", id=job.id))
    log.unlink()
    with worker():
        resumed = cluster.client.wait(job.id, 200).result
    assert 0 < log.read_text().count("start") < resumed.usage.engine_requests
    assert (resumed.segments, resumed.turns) == (
        undisturbed.result.segments,
        undisturbed.result.turns,
    )
    assert len(resumed.speakers) == 2


def filter_bank_model(body):
    """An ONNX model with the input and output of WeSpeaker's."""
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        f"embed (float[B, T, 80] feats) => (float[B, D] embs) {{ {body} }}"
    )


# How the bands rise and fall together, which follows the pitch of a voice.
CORRELATIONS = """
    mean = ReduceMean <axes = [2]> (feats)
    shape = Sub(feats, mean)
    bands = Transpose <perm = [0, 2, 1]> (shape)
    products = MatMul(bands, shape)
    embs = Flatten(products)
"""
ALL_ALIKE = """
    zeros = Sub(feats, feats)
    ones = Exp(zeros)
    embs = ReduceMean <axes = [1], keepdims = 0> (ones)
"""


@pytest.mark.slow
def test_a_model_that_cannot_be_used_stops_its_option_and_nothing_else(cluster, worker, tmp_path):
    weights, catalogue = tmp_path / "own.onnx", tmp_path / "models.toml"
    catalogue.write_text(
        '[models.private]\nfamily = "whisper"\nweights = "none"\n'
        f'[helpers.own]\nfamily = "wespeaker"\nweights = "{weights}"'
    )

    def attempt():
        job = finish(cluster, dialogue(), model="private", speakers=True, **saying(TEXT))
        assert job.attempts == 1
        assert job.result or job.error.code == "helper_model_unavailable"
        return job.error.message if job.error else job.result

    with worker(catalogue=catalogue, embedding_model="own", worker_model_helpers=1):
        assert f"own, {weights}, do not exist" in attempt()
        assert finish(cluster, dialogue(), model="private", words=True, **saying(TEXT)).result
        weights.write_text("version https://git-lfs")
        eventually(lambda: "does not run as a wespeaker model" in attempt())
        onnx.save(filter_bank_model(ALL_ALIKE), weights)
        assert "failed its canary: It does not tell voices apart" in attempt()
        onnx.save(filter_bank_model(CORRELATIONS), weights)
        assert attempt().speakers
