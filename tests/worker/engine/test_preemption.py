"""Jobs keep their own inputs when vLLM's cache is full and requests have to begin again."""

import pytest

from tests.support.hosting import hosting
from tests.support.media import colour, film, image, tone, wav

pytestmark = [pytest.mark.engine, pytest.mark.slow]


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
