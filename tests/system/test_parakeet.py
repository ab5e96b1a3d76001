"""The real Parakeet through the whole service. One worker serves all of these tests.

Rounding differs between kinds of CPU and can change a word, so no test demands an exact text.
"""

import io
import json
import os
import re
import subprocess
import sys
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import openai
import psutil
import pyarrow.parquet as pq
import pytest
import soundfile
from scipy.signal import resample_poly

from benchmarks.corpus import load_clips, read_samples, word_error_rate
from omnispool.datasets.clip_archives import read_clips
from omnispool.runtime.processes import is_alive, with_descendants
from omnispool_cli.acceptance import run_cases
from omnispool_worker.samples import SENTENCES, SPOKEN_WORDS, speech_samples
from tests.support.cluster import eventually
from tests.support.datasets import Dataset, parquet
from tests.support.docs import examples
from tests.support.forked_workers import forked
from tests.support.hard_recordings import HARD, HINT, HINTED_PHRASES, LANGUAGES, MUSIC_SECONDS
from tests.support.media import (
    RATE,
    SHARED,
    encode,
    music,
    needs_recordings,
    noise,
    silence,
    speech,
    wav,
)
from tests.support.mixed_recordings import share_heard
from tests.support.voices import ONE, TEXT

pytestmark = pytest.mark.engine

MODEL = "parakeet-v3"
JAPANESE = SHARED / "multilingual/fleurs_ja_1837_clip4.wav"
MANDARIN = SHARED / "multilingual/fleurs_zh_1883_clip5.wav"


@pytest.fixture(scope="module")
def worker(cluster):
    settings = {"lease_seconds": 120, "split": "always", "stretch_seconds": 60}
    with cluster.running(cluster.worker(MODEL, module=None, **settings)) as component:
        yield component


@pytest.fixture(scope="module")
def submit(cluster, worker, tmp_path_factory):
    """Takes a path, a file's bytes or samples."""
    folder = tmp_path_factory.mktemp("parakeet")

    def submit(sound, **options):
        if isinstance(sound, np.ndarray | bytes):
            data, sound = sound, folder / f"{len(list(folder.iterdir()))}.wav"
            sound.write_bytes(data if isinstance(data, bytes) else wav(data))
        return cluster.client.submit(sound, model=MODEL, **options)

    return submit


@pytest.fixture(scope="module")
def results(cluster):
    def results(*jobs):
        jobs = [cluster.client.wait(job.id, 300) for job in jobs]
        assert [job.error for job in jobs if not job.result] == []
        return [job.result for job in jobs]

    return results


def codes(result):
    return {warning.code for warning in result.warnings}


def sentences_in(texts):
    """Returns the words that name the bundled sentences in each text."""
    return [" ".join(word for word in SPOKEN_WORDS if word in text.lower()) for text in texts]


def is_the_bundled_text(text):
    return word_error_rate([TEXT], [text]) < 16


def processes_of(worker):
    return with_descendants([psutil.Process(worker.process.pid)])


def engine_of(worker):
    (engine,) = (p for p in processes_of(worker) if "engine.parakeet" in " ".join(p.cmdline()))
    return engine


def test_no_process_loads_vllm_and_only_the_engine_loads_torch(worker):
    maps = {p: " ".join(m.path for m in p.memory_maps()) for p in processes_of(worker)}
    assert not any("/vllm/" in paths for paths in maps.values())
    with_torch = [p for p, paths in maps.items() if "libtorch" in paths]
    # An earlier test may have started a helper model.
    others = [p for p in with_torch if "helper_models" not in " ".join(p.cmdline())]
    assert others == [engine_of(worker)]


def test_it_passes_the_check_that_users_run(cluster, worker):
    outcomes = list(run_cases(cluster.client, MODEL))
    assert outcomes
    assert [outcome for outcome in outcomes if not outcome[1]] == []


def test_each_sentence_is_a_segment_with_its_language_and_timed_words(submit, results):
    parts = [part for word in SPOKEN_WORDS for part in (silence(2), speech_samples(word))]
    sound, edges = np.concatenate(parts), np.cumsum(list(map(len, parts))) / RATE
    plain, timed = results(submit(sound), submit(sound, words=True, segment_details=True))
    assert sentences_in(segment.text for segment in timed.segments) == list(SPOKEN_WORDS)
    assert [(s.start, s.end, s.language) for s in plain.segments] == [
        (s.words[0].start, s.words[-1].end, "en") for s in timed.segments
    ]
    bounds = [time for segment in plain.segments for time in (segment.start, segment.end)]
    assert bounds == pytest.approx(edges.tolist(), abs=0.45)
    assert 0.8 < np.mean([word.probability for s in timed.segments for word in s.words]) <= 1
    assert (timed.model, timed.language, timed.warnings) == (MODEL, "en", [])
    assert (timed.usage.engine_requests, "align" in timed.timings) == (1, False)


def test_words_survive_noise_a_phone_and_faintness_and_noise_alone_gives_none(submit, results):
    hiss = noise(len(ONE) / RATE)[: len(ONE)]
    *spoken, tune, hum = results(
        submit(ONE / 1000),
        submit(ONE + hiss * ONE.std() / hiss.std() / 6),
        submit(encode("wav", "pcm_mulaw", resample_poly(ONE, 1, 2), rate=8000)),
        submit(np.concatenate([ONE, silence(5)]), voice_detection=False),
        submit(music(8)),
        submit(noise(4), voice_detection=False),
    )
    assert [result.text for result in spoken if not is_the_bundled_text(result.text)] == []
    assert (tune.text, hum.text) == ("", "")


def test_a_job_gives_exactly_the_same_alone_and_in_a_batch(cluster, worker, submit, results):
    (alone,) = results(submit(speech(), words=True))
    engine_of(worker).suspend()
    try:
        jobs = [submit(sound, words=True) for sound in (ONE * 3, speech(), ONE[:RATE], ONE / 9)]
        eventually(lambda: {cluster.client.get(job.id).status for job in jobs} == {"running"})
    finally:
        engine_of(worker).resume()
    assert results(*jobs)[1].segments == alone.segments


def test_a_hint_changes_no_word_that_is_unlike_it(submit, results):
    hint = "Kubernetes, Thanks, Windsor. Thank you for calling, and welcome to our gardening show."
    sound = np.concatenate([ONE, silence(3)])
    plain, hinted = results(*(submit(sound, hint=h, voice_detection=False) for h in (None, hint)))
    assert hinted.text == plain.text != ""


@needs_recordings
def test_a_hint_spells_names(submit, results):
    names, clips = ["Sherburn", "Nuzhat", "Helstone"], load_clips(SHARED / "speech/test-other")
    paths = [clip.path for clip in clips if any(name.upper() in clip.reference for name in names)]

    def count(**options):
        found = results(*(submit(path, **options) for path in paths))
        return sum(result.text.count(name) for result in found for name in names)

    assert count(hint=", ".join(names)) >= count() + 2


def test_a_range_of_a_split_recording_is_streamed_and_subtitled(cluster, submit, results):
    sound = np.concatenate([np.pad(ONE, (0, 50 * RATE - len(ONE)))] * 4)
    job = submit(sound, start=40)
    streamed = list(cluster.client.stream(job.id))
    (result,) = results(job)
    assert [segment.text for segment in streamed] == [segment.text for segment in result.segments]
    assert [s.start for s in streamed if "river" in s.text] == pytest.approx(
        [50, 100, 150], abs=0.5
    )
    assert "split" in [event.type for event in cluster.client.events(job.id)]
    assert cluster.client.result(job.id, "srt").count(" --> ") >= 3


def test_openais_package_gets_timed_words(cluster, worker):
    client = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key=cluster.key)
    reply = client.audio.transcriptions.create(
        model=MODEL,
        file=("three.wav", wav(ONE)),
        temperature=0.2,
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    assert is_the_bundled_text(reply.text)
    assert len(reply.words) == len(reply.text.split())
    assert all(segment.tokens and -1 < segment.avg_logprob < 0 for segment in reply.segments)


def test_text_in_another_language_than_the_jobs_is_warned_of(submit, results):
    (result,) = results(submit(ONE, language="de"))
    assert (is_the_bundled_text(result.text), codes(result)) == (True, {"other_language"})
    assert {segment.language for segment in result.segments} == {"en"}


@needs_recordings
def test_word_errors_on_recordings_of_people(submit, results):
    clips = load_clips(SHARED / "speech/test-other")[::5]
    found = results(*(submit(clip.path) for clip in clips))
    assert word_error_rate([clip.reference for clip in clips], [each.text for each in found]) < 7


@needs_recordings
def test_a_phone_number_is_one_word_in_digits_with_the_time_of_all(submit, results):
    said = {"00": "291-417-7763", "04": "008-063-6083", "12": "781-286-5707"}
    found = results(*(submit(SHARED / f"numbers/{name}.ogg", words=True) for name in said))
    words = [word for result in found for segment in result.segments for word in segment.words]
    right = [word for word in words if word.word in said.values()]
    assert len(right) >= 2
    assert min(word.end - word.start for word in right) > 2


@needs_recordings
def test_a_number_is_hidden_in_the_text_and_for_all_of_its_sound(cluster, submit, results):
    job = submit(SHARED / "numbers/00.ogg", redact=["number"], redact_audio=True)
    (hidden,) = results(job)
    (again,) = results(submit(b"".join(cluster.client.redacted_audio(job.id))))
    assert "reach me on [NUMBER]" in hidden.text
    assert "reach me" in again.text
    assert not re.search(r"\d|two|three|seven", hidden.text + again.text)


@needs_recordings
def test_a_language_that_it_lacks_fails_the_job_or_is_left_out(cluster, submit, results):
    jobs = [submit(path) for path in (JAPANESE, MANDARIN)]
    (mixed,) = results(submit(np.concatenate([ONE, silence(1), read_samples(JAPANESE)])))
    errors = [cluster.client.wait(job.id, 120).error for job in jobs]
    assert [error.code for error in errors] == ["unknown_language"] * 2
    assert "Japanese" in errors[0].message
    assert (is_the_bundled_text(mixed.text), codes(mixed)) == (True, {"other_language"})
    assert mixed.warnings[0].start == pytest.approx(len(ONE) / RATE + 2, abs=2.5)


@needs_recordings
@pytest.mark.slow
def test_the_hard_recordings(submit, results):
    found = results(*(submit(SHARED / "hard" / name, **case[0]) for name, case in HARD.items()))
    for (name, (_, channels, warnings)), result in zip(HARD.items(), found, strict=True):
        assert codes(result) == warnings, name
        for channel, said in enumerate(channels):
            heard = " ".join(s.text for s in result.segments if (s.channel or 0) == channel)
            assert min(share_heard(said, heard), share_heard(heard, said)) > 0.7, (name, heard)
    for name, languages in LANGUAGES.items():
        (result,) = results(submit(SHARED / name))
        assert [code for code, _ in groupby(s.language for s in result.segments)] == languages
        assert "music" not in name or result.segments[0].start > MUSIC_SECONDS
    (hinted,) = results(submit(SHARED / "hard/hinted_name.flac", **HINT))
    assert [phrase for phrase in HINTED_PHRASES if phrase not in hinted.text] == []


def test_the_tutorial_compares_two_models_and_filters_a_data_set(cluster, worker, tmp_path):
    audio = [{"bytes": wav(speech_samples(word)), "path": "a.wav"} for word in SENTENCES]
    sentences = [*SENTENCES.values(), "This is the label of some other clip."]
    (tmp_path / "speech.parquet").write_bytes(
        parquet({"audio": [*audio, audio[0]], "sentence": sentences})
    )
    section = "Compare two models, and filter a data set"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run = partial(subprocess.check_output, cwd=tmp_path, env=os.environ | {"PATH": path}, text=True)
    with cluster.running(forked(cluster.worker("whisper-base", module=None, lease_seconds=120))):
        printed = run(["sh", "-ec", "".join(examples("datasets.md", "sh", section))])
    assert re.search(r"A +ing_\w+ +parakeet-v3 .*%\s+B +ing_\w+ +whisper-base .*%", printed)
    run([sys.executable, "-c", *examples("datasets.md", "python", section)])
    assert pq.read_table(tmp_path / "clean.parquet")["sentence"].to_pylist() == sentences[:-1]


def test_clips_are_utterances_at_the_sources_rate_that_others_can_read(
    cluster, worker, submit, results, tmp_path
):
    import datasets
    import webdataset

    data, clips = Dataset(cluster), {"min_seconds": 0.5, "max_seconds": 10}
    data.put({"talk.wav": wav(resample_poly(ONE, 441, 160), 44_100)})
    ingestion = data.run(job={"model": MODEL}, clips=clips)
    shard, manifest = ingestion.files
    (tmp_path / "a.tar").write_bytes(cluster.read(shard))
    samples = list(webdataset.WebDataset(str(tmp_path / "a.tar"), shardshuffle=False))
    rows = list(map(json.loads, cluster.read(manifest).splitlines()))
    assert [row["audio_filepath"] for row in rows] == [f"{s['__key__']}.flac" for s in samples]
    assert sentences_in([row["text"] for row in rows]) == sentences_in(SENTENCES.values())
    for row, sample in zip(rows, samples, strict=True):
        sound, rate = soundfile.read(io.BytesIO(sample["flac"]))
        assert (rate, len(sound) / rate) == (44_100, pytest.approx(row["duration"]))
        assert 0.5 < row["confidence"] <= 1
    heard = results(*(submit(sample["flac"]) for sample in samples))
    assert is_the_bundled_text(" ".join(result.text for result in heard))
    files = {"data_files": str(tmp_path / "a.tar"), "cache_dir": tmp_path, "split": "train"}
    assert list(datasets.load_dataset("webdataset", **files)["txt"]) == [r["text"] for r in rows]
    again = data.ingest(
        "a.tar", cluster.read(shard), job={"model": MODEL}, columns={"reference": "txt"}
    )
    assert (again.scores.rows, again.scores.wer < 0.2) == (len(rows), True)
    assert data.run(job={"model": MODEL}, clips=clips, include="talk.wav").counts.succeeded == 0


@needs_recordings
def test_a_redacted_jobs_clips_are_redacted(cluster, worker, submit, results):
    data = Dataset(cluster)
    data.put({"call.flac": (SHARED / "wrong/phone_number_times.flac").read_bytes()})
    ingestion = data.run(job={"model": MODEL, "redact": ["number"]}, clips={"format": "wav"})
    clips = list(read_clips(io.BytesIO(cluster.read(ingestion.files[0]))))
    heard = " ".join(result.text for result in results(*(submit(clip.sound) for clip in clips)))
    written = " ".join(clip.facts["text"] for clip in clips)
    assert "[NUMBER]" in written and len(heard.split()) > 10
    assert not re.search(r"\d{3}|five", written + heard)  # two digits alone are not hidden


def test_an_engine_that_dies_in_a_batch_loses_no_job(cluster, worker, submit):
    client, engine = cluster.client, engine_of(worker)
    engine.suspend()
    jobs = [submit(speech_samples(word)) for word in SPOKEN_WORDS]
    query = "SELECT details FROM workers WHERE model = :model ORDER BY id DESC"
    eventually(lambda: {client.get(job.id).status for job in jobs} == {"running"})
    engine.kill()
    jobs = [client.wait(job.id, 300) for job in jobs]
    assert {(job.status, job.attempts) for job in jobs} == {("succeeded", 1)}
    assert sentences_in(job.result.text for job in jobs) == list(SPOKEN_WORDS)
    assert not is_alive(engine)
    eventually(lambda: cluster.sql(query, model=MODEL)[0].details["restarts"] == 1)
