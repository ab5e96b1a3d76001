"""The worst that an engine can do: swap jobs' audio, mishear it, or die. One engine serves all."""

import re

import numpy as np
import psutil
import pytest
from scipy.signal import resample_poly

from benchmarks.corpus import load_clips, word_error_rate
from omnispool.runtime.processes import is_alive, with_descendants
from omnispool_cli.acceptance import run_cases
from omnispool_worker.samples import SPOKEN_WORDS, speech_samples
from tests.support.cluster import eventually
from tests.support.hosting import hosting
from tests.support.media import RATE, SHARED, encode, needs_recordings, noise, speech, wav
from tests.support.voices import ONE, TEXT

pytestmark = pytest.mark.engine

SAID_IN_THE_SAMPLE = (
    "Good morning. This recording went through the queue, and came back as text. "
    "Send your own sound or video in the same way."
)
TRANSCRIBE = {"task": "transcribe", "max_tokens": 200}
CRAMPED_WHISPER = [
    # Several windows may start together, and the cache holds seven with two blocks to spare.
    "engine_cpu.max_num_batched_tokens = 8192",
    "engine_cpu.block_size = 32",
    "engine_cpu.kv_cache_memory_bytes = 133300224",
    # None of these may take a safeguard away.
    'engine.worker_extension_cls = "json.JSONEncoder"',
    "engine_cpu.logits_processors = []",
    "engine_cpu.enable_prefix_caching = true",
]


@pytest.fixture(scope="module")
def whisper(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cramped")
    with hosting(cluster, "whisper-tiny", folder, *CRAMPED_WHISPER, miniature=False) as hosted:
        yield hosted


def core_of(whisper):
    process_ids = re.findall(r"EngineCore pid=(\d+)", whisper.worker.log.read_text())
    return psutil.Process(int(process_ids[-1]))


def submit_to_a_paused_core(whisper, recordings, **fields):
    """Returns the jobs once each has a request for the core, which is left paused."""

    def prepared():
        return len(list(whisper.folder.glob("*.prepared")))

    core_of(whisper).suspend()
    wanted = prepared() + len(recordings)
    jobs = [whisper.submit(recording, **fields) for recording in recordings]
    eventually(lambda: prepared() >= wanted, 100)
    return jobs


def test_each_job_gets_its_own_words_though_requests_are_preempted(whisper):
    """vLLM swaps audio when a preempted request resumes in the same iteration as new ones start.

    The sample makes each answer outgrow its first block of the cache, so that the seventh request
    is preempted. The first request runs longest and the others have only two lengths, so several
    end together, and make room for both the preempted request and new ones.
    """
    longest, others = [SPOKEN_WORDS], [("river", "garden"), ("garden", "river")] * 5
    jobs = []
    for group in (longest, others):
        sounds = [np.concatenate([*map(speech_samples, words), speech()]) for words in group]
        jobs += submit_to_a_paused_core(whisper, list(map(wav, sounds)), **TRANSCRIBE)
    core_of(whisper).resume()
    outcomes = list(map(whisper.outcome, jobs))
    whisper.assert_preempted()
    found = [re.findall("|".join(SPOKEN_WORDS), each.result.text.lower()) for each in outcomes]
    assert list(map(tuple, found)) == longest + others
    assert {len(each.requests) for each in outcomes} == {1}, "a retry could hide a swap"


@pytest.mark.slow
def test_whisper_passes_the_check_that_users_run(whisper):
    outcomes = list(run_cases(whisper.cluster.client, whisper.model))
    assert len(outcomes) == 14
    assert [outcome for outcome in outcomes if not outcome[1]] == []


def test_a_users_own_extension_is_loaded_beside_the_patches(whisper):
    log = whisper.worker.log.read_text()
    assert "Injected <class 'json.encoder.JSONEncoder'>" in log
    assert "Applied the patch encoder_order" in log


def word_errors(whisper, references, files):
    jobs = [whisper.submit(file, **TRANSCRIBE) for file in files]
    return word_error_rate(references, [whisper.outcome(job).result.text for job in jobs])


def test_the_bundled_speech_keeps_its_words_in_noise_on_a_phone_and_when_faint(whisper):
    sound = np.concatenate([speech(), ONE])
    hiss = noise(len(sound) / RATE)[: len(sound)]
    files = [
        wav(sound),
        wav(sound / 100),
        wav(sound + hiss * sound.std() / hiss.std() / 6),  # about 15 dB below the speech
        encode("wav", "pcm_mulaw", resample_poly(sound, 1, 2), rate=8000),
    ]
    assert word_errors(whisper, [f"{SAID_IN_THE_SAMPLE} {TEXT}"] * len(files), files) < 5


@needs_recordings
def test_word_errors_on_recordings_of_people(whisper):
    clips = load_clips(SHARED / "speech/test-other")[::5]
    files = [clip.path.read_bytes() for clip in clips]
    assert word_errors(whisper, [clip.reference for clip in clips], files) < 17


def test_an_engine_that_dies_in_a_batch_loses_no_job_and_leaves_no_process(whisper):
    client, core, said = whisper.cluster.client, core_of(whisper), SPOKEN_WORDS * 2
    engine = with_descendants([core])
    recordings = [wav(speech_samples(word)) for word in said]
    jobs = submit_to_a_paused_core(whisper, recordings, **TRANSCRIBE)
    core.kill()
    jobs = [client.wait(job.id, 300) for job in jobs]
    assert {(job.status, job.attempts) for job in jobs} == {("succeeded", 1)}
    assert all(word in job.result.text.lower() for word, job in zip(said, jobs, strict=True))
    assert any(event.type == "requeued" for job in jobs for event in client.events(job.id))
    assert not any(map(is_alive, engine))
    assert whisper.worker.log.read_text().count("the engine died") == 1
