import numpy as np
import pytest

from tests.support.cluster import eventually
from tests.support.hosting import (
    hosting,
    model_worker,
    transformers_greedy,
    with_last_second_changed,
)
from tests.support.media import SAMPLE, colour, film, image, noise, silence, tone, wav
from tests.support.pictures import saved

pytestmark = pytest.mark.engine

MODEL, QWEN3 = "qwen2.5-omni-3b", "qwen3-omni-30b"
PICTURE = image(np.random.default_rng(0).integers(0, 256, (100, 150, 3), np.uint8))
MIXED = [wav(noise(2.54)), PICTURE, film(2, tone(2))]


def build(folder, model=MODEL, **options):
    from tests.support.miniatures.qwen import build_omni, build_qwen3_omni

    return (build_qwen3_omni if model == QWEN3 else build_omni)(folder, **options)


class TestOmni:
    @pytest.fixture(scope="class", params=[MODEL, pytest.param(QWEN3, marks=pytest.mark.slow)])
    @classmethod
    def omni(cls, cluster, tmp_path_factory, request):
        folder, model = tmp_path_factory.mktemp("omni"), request.param
        reference = build(folder, model)
        small_cache = "engine_cpu.kv_cache_memory_bytes = 300_000_000"
        # A small context, so that fitting and windows are reached with small files.
        with hosting(cluster, model, folder, "engine.max_model_len = 4096", small_cache) as hosted:
            hosted.reference = reference
            yield hosted

    def test_omni_counts_tokens_as_vllm_does_in_mixed_batches(self, omni):
        requests = [
            [wav(noise(length / 16_000))] for length in (160, 8_321, 40_640, 40_740, 43_840)
        ]
        requests += [
            [image(colour(9, 9, 9, *size))]
            for size in [(1, 1), (4000, 16), (333, 777), (1920, 1080)]
        ]
        for seconds in (0.1, 0.6, 1.5, 2, 4.3):
            requests += [
                [film(seconds)],
                [film(seconds, tone(seconds))],
                [film(seconds, tone(3), 320, 180)],
            ]
        requests += [[saved("TIFF", colour(9, 9, 9), colour(9, 9, 9, 600, 900)), wav(tone(1))]]
        requests += [MIXED] * 2 + [[film(1, tone(1))] * 2]
        assert all(outcome.result.text for outcome in omni.ask_together(requests))

    @pytest.mark.parametrize(
        "inputs",
        [
            MIXED,
            [wav(noise(2)), wav(tone(3))],
            [film(3)],
            [film(4, noise(4))],
            [film(5, noise(3)), PICTURE],
        ],
        ids=[
            "clip, image and video",
            "two clips",
            "silent video",
            "video with its sound",
            "and an image",
        ],
    )
    def test_omni_equals_transformers(self, omni, inputs):
        outcome = omni.ask(*inputs)
        options = {"min_pixels": 784, "max_pixels": 10**6, "fps": 2}
        expected = transformers_greedy(*omni.reference, outcome, **options)
        assert outcome.completions[0].token_ids == expected
        assert len(outcome.result.inputs) == len(inputs)

    def test_omni_interleaves_a_video_only_with_its_own_audible_sound(self, omni):
        def sent(*inputs):
            outcome = omni.ask(*inputs)
            options = outcome.requests[0].prompt["mm_processor_kwargs"]
            return len(outcome.media("audio")), options.get("use_audio_in_video", False)

        assert sent(film(2, tone(2))) == (1, True)
        assert sent(film(2, tone(2)), PICTURE) == (1, True)
        assert sent(film(2, silence(2))) == sent(film(2)) == (0, False)
        assert sent(*MIXED) == (2, False)

    def test_omni_hears_a_videos_sound(self, omni):
        assert omni.notices_difference(film(3, tone(3, 300)), film(3, tone(3, 900)))

    @pytest.mark.parametrize("seconds", [45, 310])
    def test_omni_hears_the_last_second_of_a_long_clip(self, omni, seconds):
        assert omni.notices_difference(*map(wav, with_last_second_changed(seconds)))

    def test_omni_fits_pixels_and_windows_but_never_the_frame_rate(self, omni):
        (short,) = omni.ask(film(12, tone(12), 1280, 720)).media("video")
        assert (len(short), short.shape[2] < 1280) == (24, True)
        long = omni.ask(film(70, tone(70), 640, 360))
        parts = range(len(long.result.segments))
        frames = [len(long.media("video", part)[0]) for part in parts]
        seconds = [len(long.media("audio", part)[0][0]) / 16_000 for part in parts]
        assert (len(frames) > 1, sum(frames), frames) == (True, 140, [2 * s for s in seconds])

    def test_omni_obeys_a_schema_in_its_order(self, omni):
        properties = {"why": {"enum": ["é", "b"]}, "answer": {"type": "boolean"}}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        schema["additionalProperties"] = False
        assert list(omni.ask(PICTURE, json_schema=schema, max_tokens=60).result.parsed) == [
            "why",
            "answer",
        ]
        error = omni.ask(PICTURE, json_schema=schema, max_tokens=3).job.error
        assert (error.code, "max_tokens" in error.message) == ("invalid_output", True)

    def test_omni_refuses_a_prompt_that_leaves_no_room(self, omni):
        assert omni.ask(PICTURE, prompt="x" * 5000).job.error.code == "context_exceeded"

    def test_omni_transcribes_as_a_speech_recogniser(self, omni):
        outcome = omni.ask(SAMPLE.read_bytes(), task="transcribe")
        assert outcome.result.segments
        prompt = omni.text_of(outcome.requests[0].prompt["prompt_token_ids"])
        assert ("system\nYou are a speech recognition model." in prompt) == (omni.model == MODEL)

    def test_omni_gets_the_prompt_that_its_chat_template_makes(self, omni):
        parts = [{"type": kind} for kind in ("audio", "image", "video")]
        turn = {"role": "user", "content": [*parts, {"type": "text", "text": "Why?"}]}
        expected = omni.reference[1].apply_chat_template([turn], add_generation_prompt=True)
        outcome = omni.ask(wav(tone(1)), PICTURE, film(1), prompt="Why?")
        assert omni.text_of(outcome.requests[0].prompt["prompt_token_ids"]) == expected

    def test_omni_is_shown_tools_beside_its_media_only_if_it_can_call_them(self, omni):
        outcome = omni.ask(wav(tone(1)), tools=[{"name": "ring_back"}])
        prompt = omni.text_of(outcome.requests[0].prompt["prompt_token_ids"])
        assert len(outcome.media("audio")) == 1
        assert ("ring_back" in prompt) == (omni.model == QWEN3)
        assert ("option_ignored" in outcome.warnings) == (omni.model == MODEL)


@pytest.mark.slow
def test_omni_runs_mixed_input_in_bfloat16(cluster, tmp_path):
    build(tmp_path)
    with hosting(cluster, MODEL, tmp_path, 'engine.dtype = "bfloat16"') as omni:
        assert all(outcome.result.text for outcome in omni.ask_together([MIXED, MIXED[2:]]))


@pytest.mark.slow
def test_omni_that_speaks_outside_its_vocabulary_is_stopped_by_the_canary(cluster, tmp_path):
    build(tmp_path, broken=True)
    job = cluster.client.submit(cluster.put("canary.png", PICTURE), model=MODEL, prompt="What?")
    worker = model_worker(cluster, MODEL, tmp_path)
    worker.start()
    eventually(lambda: not worker.running, 400)
    assert worker.process.returncode == 1
    assert "canary" in worker.log_tail(1)
    assert "outside its vocabulary" in worker.log_tail(1)
    assert cluster.client.cancel(job.id).attempts == 0
