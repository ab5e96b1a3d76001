"""Jobs keep their own inputs when vLLM's cache is full and requests have to begin again."""

import re
from itertools import permutations

import numpy as np
import pytest

from omnispool_cli.acceptance import run_cases
from omnispool_worker.preflight.samples import SPOKEN_WORDS, speech_samples
from tests.support.hosting import hosting
from tests.support.media import colour, film, image, tone, wav

pytestmark = [pytest.mark.engine, pytest.mark.slow]

CRAMPED_WHISPER = [
    # Several windows may start in one step, and the cache holds seven with two blocks to spare.
    "engine_cpu.max_num_batched_tokens = 8192",
    "engine_cpu.block_size = 32",
    "engine_cpu.kv_cache_memory_bytes = 133300224",
    # None of these may take a safeguard away.
    'precision = "float32"',
    "engine_cpu.logits_processors = []",
    "engine_cpu.enable_prefix_caching = true",
]
# It nearly fills a request's first block, so that each soon needs a second.
HINT = (
    "These are some short and simple sentences, which are read out one after the other by a woman."
)


@pytest.fixture(scope="module")
def whisper(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cramped")
    with hosting(cluster, "whisper-tiny", folder, *CRAMPED_WHISPER, miniature=False) as hosted:
        yield hosted


def test_each_whisper_job_gets_its_own_words_though_requests_are_preempted(whisper):
    # Equally long, so that several end in one step and a preempted one resumes beside new ones.
    said = list(permutations(SPOKEN_WORDS)) * 4
    fields = {"task": "transcribe", "language": "en", "hint": HINT, "max_tokens": 100}
    recordings = [wav(np.concatenate(list(map(speech_samples, words)))) for words in said]
    jobs = [whisper.submit(recording, **fields) for recording in recordings]
    texts = [whisper.outcome(job).result.text.lower() for job in jobs]
    whisper.assert_preempted()
    assert [tuple(re.findall("|".join(SPOKEN_WORDS), text)) for text in texts] == said


def test_whisper_passes_the_check_that_users_run(whisper):
    outcomes = list(run_cases(whisper.cluster.client, whisper.model))
    assert len(outcomes) == 14
    assert [outcome for outcome in outcomes if not outcome[1]] == []


def build_miniature(model, folder):
    from tests.support.miniatures import minicpm, qwen

    builders = {
        "qwen2-audio-7b": qwen.build_qwen2_audio,
        "qwen2.5-omni-3b": qwen.build_omni,
        "minicpm-o-2.6": lambda folder: minicpm.build_minicpm(folder, "2.6"),
    }
    builders[model](folder)


def distinct_inputs(sees):
    """Of one size, and the films with the same pictures, so that a cache could confuse them."""
    sounds = [tone(4, 300 + 170 * number) for number in range(12)]
    if not sees:
        return list(map(wav, sounds))
    pictures = [image(colour(60 * number, 250 - 60 * number, 90)) for number in range(4)]
    return [*(film(4, sound) for sound in sounds[:4]), *map(wav, sounds[4:8]), *pictures]


@pytest.mark.parametrize(
    ("model", "caches"),
    [
        ("qwen2-audio-7b", "false"),
        ("qwen2-audio-7b", "true"),
        ("qwen2.5-omni-3b", "true"),  # which is overruled, so "false" is the same engine
        ("minicpm-o-2.6", "false"),
        ("minicpm-o-2.6", "true"),
    ],
)
def test_the_other_families_answer_as_they_do_alone(cluster, tmp_path, model, caches):
    build_miniature(model, tmp_path)
    cramped = [
        "engine.max_model_len = 2048",
        "engine_cpu.kv_cache_memory_bytes = 4_800_000",  # for about 2,300 tokens
        f"engine.enable_prefix_caching = {caches}",
        f"engine.mm_processor_cache_gb = {int(caches == 'true')}",
    ]
    inputs = distinct_inputs(sees=model != "qwen2-audio-7b")
    # Sampled, because a miniature's greedy answer soon loops and is stopped.
    fields = {"max_tokens": 400, "temperature": 0.5, "seed": 1}
    with hosting(cluster, model, tmp_path, *cramped) as hosted:
        together = list(map(hosted.outcome, [hosted.submit(data, **fields) for data in inputs]))
        hosted.assert_preempted()
        alone = [hosted.ask(data, **fields) for data in inputs]
    assert len({outcome.result.text for outcome in alone}) == len(inputs)
    assert [outcome.result.text for outcome in together] == [o.result.text for o in alone]
