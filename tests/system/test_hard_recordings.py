"""whisper-base on recordings that other tools get silently wrong."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest

from benchmarks.corpus import read_samples
from omnispool_worker.samples import SENTENCES, speech_samples
from tests.support.forked_workers import forked
from tests.support.hard_recordings import (
    HARD,
    HINT,
    HINTED_PHRASES,
    LANGUAGES,
    MUSIC_SECONDS,
    SPLIT,
)
from tests.support.media import RATE, SHARED, encode, music, needs_recordings, noise, silence, wav
from tests.support.mixed_recordings import check, random_recording, share_heard, source_clips
from tests.support.voices import ONE

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def transcribe(cluster, tmp_path_factory):
    """Takes pairs of a file, or its name and bytes, and options, and runs them side by side."""
    client, folder = cluster.client, tmp_path_factory.mktemp("recordings")

    def as_path(file):
        if isinstance(file, tuple):
            (folder / file[0]).write_bytes(file[1])
            return folder / file[0]
        return file

    def transcribe(*requests):
        jobs = [client.submit(as_path(f), model="whisper-base", **opts) for f, opts in requests]
        jobs = [client.wait(job.id, 900) for job in jobs]
        assert [job.error for job in jobs if not job.result] == []
        return [job.result for job in jobs]

    with cluster.running(forked(cluster.worker("whisper-base", module=None, lease_seconds=120))):
        yield transcribe


def codes(result):
    return {warning.code for warning in result.warnings}


def test_each_take_of_a_sentence_is_given_at_its_time(transcribe):
    """They differ in speed, as real takes do, so they are not known as replays."""
    take = speech_samples("river")
    takes = [
        np.interp(np.arange(0, len(take), step), np.arange(len(take)), take)
        for step in (1, 0.9, 1.1)
    ]
    sound = np.concatenate([np.pad(each, (0, 8 * RATE - len(each))) for each in takes])
    (result,) = transcribe((("takes.wav", wav(sound)), {}))
    starts = [segment.start for segment in result.segments if "river" in segment.text]
    assert starts == pytest.approx([0, 8, 16], abs=1)
    assert codes(result) == set()


def test_each_sentence_of_a_brief_clip_is_given_at_its_time(transcribe):
    first, second = speech_samples("river"), speech_samples("window")
    sound = np.concatenate([silence(1), first, silence(0.7), second])
    (result,) = transcribe((("brief.wav", wav(sound)), {}))
    river, window = result.segments
    assert "river" in river.text
    assert "window" in window.text
    assert river.start == pytest.approx(1, abs=0.4)
    assert window.start == pytest.approx((len(sound) - len(second)) / RATE, abs=0.4)
    assert codes(result) == set()


def test_a_hint_costs_no_word_and_replacements_keep_their_times(transcribe):
    file, first = ("three.wav", wav(ONE)), next(iter(SENTENCES.values()))
    plain, hinted, replaced = transcribe(
        (file, {"words": True}),
        (file, {"hint": first, "language": "en"}),
        (file, {"words": True, "replacements": {"RIVER": "Thames"}, "languages": ["en", "de"]}),
    )
    assert share_heard(plain.text, hinted.text) == 1
    assert replaced.text == plain.text.replace("river", "Thames") != plain.text
    times = [[(w.start, w.end) for s in r.segments for w in s.words] for r in (plain, replaced)]
    assert times[0] == times[1]
    assert {s.language for s in plain.segments} == {"en"}
    assert {s.language for s in hinted.segments} == {None}


def test_languages_holds_the_model_to_them(transcribe):
    (result,) = transcribe((("three.wav", wav(ONE)), {"languages": ["de", "fr"]}))
    assert {segment.language for segment in result.segments} <= {"de", "fr"}
    assert result.language in ("de", "fr")


def test_an_intro_of_music_gains_no_words(transcribe):
    sound = np.concatenate([music(12), silence(1), speech_samples("river")])
    (result,) = transcribe((("intro.wav", wav(sound + noise(len(sound) / RATE, 1e-3))), {}))
    assert min(segment.start for segment in result.segments) > 12
    assert "river" in result.text


def test_a_telephone_file_is_known_by_the_name_of_its_upload(transcribe):
    (result,) = transcribe((("Call 7.G722", encode("g722", "g722", speech_samples("river"))), {}))
    assert "river" in result.text
    assert codes(result) == {"format_assumed"}


@needs_recordings
def test_real_files_give_what_is_said_in_them_and_nothing_else(transcribe):
    results = transcribe(*((SHARED / "hard" / name, case[0]) for name, case in HARD.items()))
    for (name, (_, channels, warnings)), result in zip(HARD.items(), results, strict=True):
        assert codes(result) == warnings, name
        assert len({segment.channel for segment in result.segments}) == len(channels), name
        for channel, said in enumerate(channels):
            heard = " ".join(s.text for s in result.segments if (s.channel or 0) == channel)
            assert min(share_heard(said, heard), share_heard(heard, said)) > 0.7, (name, heard)


@needs_recordings
@pytest.mark.slow
def test_real_recordings_have_each_stretch_in_its_own_language(transcribe):
    results = dict(
        zip(LANGUAGES, transcribe(*((SHARED / name, {}) for name in LANGUAGES)), strict=True)
    )
    for name, result in results.items():
        assert [code for code, _ in groupby(s.language for s in result.segments)] == LANGUAGES[name]
    assert results["hard/music_intro_es.flac"].segments[0].start > MUSIC_SECONDS


@needs_recordings
def test_a_real_name_in_the_hint_is_kept_and_a_real_call_loses_its_bleed(transcribe):
    hinted, clean, leaky = transcribe(
        (SHARED / "hard/hinted_name.flac", HINT),
        (SHARED / "hard/call_overlap.wav", SPLIT),
        (SHARED / "hard/call_bleed_35.wav", SPLIT),
    )
    assert [phrase for phrase in HINTED_PHRASES if phrase not in hinted.text] == []
    for channel in (0, 1):
        one, other = (
            " ".join(s.text for s in r.segments if s.channel == channel) for r in (clean, leaky)
        )
        assert min(share_heard(one, other), share_heard(other, one)) > 0.9


@needs_recordings
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(100), marks=pytest.mark.slow)], ids=len
)
def test_each_clip_of_a_random_recording_is_found_near_its_time_or_warned_of(transcribe, seeds):
    clips = source_clips()
    recordings = [random_recording(clips, seed) for seed in seeds]
    files = [((f"{index}.wav", wav(each.sound)), {}) for index, each in enumerate(recordings)]
    verdicts = Counter()
    for seed, recording, result in zip(seeds, recordings, transcribe(*files), strict=True):
        for placed, verdict in zip(recording.clips, check(recording, result), strict=True):
            verdicts[verdict] += 1
            if verdict != "found":
                print(f"Seed {seed}: {placed.clip.name} at {placed.start:.1f} s is {verdict}.")
    print(dict(verdicts))
    assert verdicts["lost"] == 0
    assert verdicts["warned of"] <= 0.1 * verdicts.total()


@needs_recordings
@pytest.mark.slow
def test_clean_speech_in_one_language_gets_no_warning(transcribe):
    chapters = sorted((SHARED / "speech/train-clean-100").rglob("*.flac"))
    sounds = [np.concatenate([read_samples(path) for path in chapters])]
    for language in ("de", "fr", "es"):
        sounds.append(np.concatenate([c.sound for c in source_clips() if c.language == language]))
    results = transcribe(*(((f"{i}.wav", wav(sound)), {}) for i, sound in enumerate(sounds)))
    assert [result.warnings for result in results] == [[]] * 4
