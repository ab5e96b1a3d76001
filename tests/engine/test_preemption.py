"""Jobs keep their own inputs when vLLM's cache is full and requests have to begin again."""

import re
from itertools import permutations

import numpy as np
import pytest

from omnispool_cli.acceptance import run_cases
from omnispool_worker.probes import SPOKEN_WORDS, speech_samples
from tests.engine.hosting import hosting
from tests.support.media import wav

pytestmark = pytest.mark.engine

CRAMPED_WHISPER = [
    # Several windows may start in one step, and the cache holds seven with two blocks to spare.
    "engine_cpu.max_num_batched_tokens = 8192",
    "engine_cpu.block_size = 32",
    "engine_cpu.kv_cache_memory_bytes = 133300224",
    # None of these may take a safeguard away.
    'engine_cpu.worker_extension_cls = ""',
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
    said = [words for length in (3, 1, 2) for words in permutations(SPOKEN_WORDS, length)]
    said = said[::2] + said[1::2] + said[::-1]
    fields = {"task": "transcribe", "language": "en", "hint": HINT, "max_tokens": 100}
    recordings = [wav(np.concatenate(list(map(speech_samples, words)))) for words in said]
    jobs = [whisper.submit(recording, **fields) for recording in recordings]
    texts = [whisper.outcome(job).result.text.lower() for job in jobs]
    whisper.assert_preempted()
    assert [tuple(re.findall("|".join(SPOKEN_WORDS), text)) for text in texts] == said


def test_whisper_passes_the_check_that_users_run(whisper):
    outcomes = list(run_cases(whisper.cluster.client, whisper.model))
    assert len(outcomes) == 10
    assert [outcome for outcome in outcomes if not outcome[1]] == []
