"""Our patches on the paths that vLLM takes on a GPU: asynchronous scheduling, and its V2 runner."""

import pytest

from tests.support.hosting import hosting, transformers_greedy
from tests.support.media import colour, film, image, noise, tone, wav
from tests.worker.engine import test_whisper_engine as whisper_tests

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(1200)]


class TestV2Runner:
    @pytest.fixture(scope="class")
    @classmethod
    def omni(cls, cluster, tmp_path_factory):
        from tests.support.miniatures.qwen import build_omni

        folder = tmp_path_factory.mktemp("v2")
        reference = build_omni(folder)
        cramped = [
            "engine.max_model_len = 1024",
            "engine_cpu.block_size = 32",
            "engine_cpu.kv_cache_memory_bytes = 2_200_000",  # for about 1,050 tokens
        ]
        with hosting(cluster, "qwen2.5-omni-3b", folder, *cramped, gpu_runner="V2") as hosted:
            assert "Using V2 Model Runner" in hosted.worker.log.read_text()
            hosted.reference = reference
            yield hosted

    def test_each_job_of_a_mixed_batch_gets_transformers_answer_though_preempted(self, omni):
        requests = [[film(2, tone(2, 300 + 200 * number))] for number in range(3)]
        requests += [[wav(noise(1 + number / 2)), image(colour(9, 99, 9))] for number in range(5)]
        jobs = [omni.submit(*inputs, max_tokens=30) for inputs in requests]
        outcomes = list(map(omni.outcome, jobs))
        omni.assert_preempted()
        for outcome in outcomes:
            (completion,) = outcome.completions
            limits = {"min_pixels": 784, "max_pixels": 10**6}
            assert completion.token_ids == transformers_greedy(*omni.reference, outcome, **limits)
            assert len(completion.logprobs) == len(completion.token_ids)

    def test_a_stop_string_and_a_schema_hold_while_the_next_step_is_under_way(self, omni):
        sound = wav(tone(1))
        whole = omni.ask(sound).result.text
        stop = next(letter for letter in whole if letter != whole[0])
        assert omni.ask(sound, stop=[stop]).result.text == whole.partition(stop)[0]
        schema = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
        schema["additionalProperties"] = False
        assert list(omni.ask(sound, json_schema=schema, max_tokens=30).result.parsed) == ["a"]


def test_whisper_keeps_its_audio_and_its_rules_when_scheduled_asynchronously(cluster, tmp_path):
    settings = whisper_tests.CRAMPED_WHISPER
    with hosting(
        cluster, "whisper-tiny", tmp_path, *settings, miniature=False, gpu_runner="V1"
    ) as whisper:
        whisper_tests.test_each_job_gets_its_own_words_though_requests_are_preempted(whisper)
