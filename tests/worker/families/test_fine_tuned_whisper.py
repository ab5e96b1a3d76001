import re
from itertools import permutations

import numpy as np
import pytest

from benchmarks.corpus import word_error_rate
from omnispool_worker.samples import SPOKEN_WORDS, speech_samples
from tests.support.hosting import hosting
from tests.support.media import RATE, wav
from tests.support.voices import ONE, TEXT

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_each_job_gets_its_words_from_two_job_processes_with_windows_of_mixed_lengths(
    cluster, tmp_path, monkeypatch
):
    from tests.support.miniatures.fine_tuned_whisper import build_fine_tuned_whisper

    build_fine_tuned_whisper(tmp_path)
    monkeypatch.setenv("OMNISPOOL_WORKER_JOB_PROCESSES", "2")
    said = [words for count in (1, 2, 3) for words in permutations(SPOKEN_WORDS, count)]
    sounds = [np.concatenate(list(map(speech_samples, words))) for words in said]
    settings = ["padding_seconds = 7", "engine_cpu.max_num_batched_tokens = 8192"]
    with hosting(cluster, "whisper-tiny", tmp_path, *settings) as hosted:
        jobs = [hosted.submit(wav(sound), task="transcribe", max_tokens=100) for sound in sounds]
        outcomes = list(map(hosted.outcome, jobs))
    texts = [outcome.result.text.lower() for outcome in outcomes]
    assert [tuple(re.findall("|".join(SPOKEN_WORDS), text)) for text in texts] == said
    requests = [request for outcome in outcomes for request in outcome.requests]
    assert not any(request.extra_args["timed"] for request in requests)
    assert len({request.padded_samples for request in requests} - {30 * RATE}) > 1
    for outcome, sound in zip(outcomes, sounds, strict=True):
        assert outcome.result.segments[-1].end == pytest.approx(len(sound) / RATE, abs=0.5)


def test_english_only_weights_transcribe_with_times(cluster, tmp_path):
    revision = "87c7102498dcde7456f24cfd30239ca606ed9063"
    weights = f'weights = "openai/whisper-tiny.en"\nrevision = "{revision}"'
    timed = {"voice_detection": False}  # with it, brief speech is asked for without times
    with hosting(cluster, "whisper-tiny", tmp_path, weights, miniature=False) as hosted:
        outcome = hosted.ask(wav(ONE), task="transcribe", max_tokens=100, **timed)
        refused = hosted.ask(wav(ONE), task="transcribe", language="de").job
    assert word_error_rate([TEXT], [outcome.result.text]) < 10
    assert (outcome.result.language, outcome.warnings) == ("en", set())
    assert outcome.requests[0].extra_args["timed"]
    assert refused.error.code == "unknown_language"
