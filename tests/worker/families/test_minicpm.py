import json

import pytest

from tests.support.hosting import hosting, with_last_second_changed
from tests.support.media import SAMPLE, colour, film, image, noise, tone, wav
from tests.support.pictures import saved

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module", params=["2.6", pytest.param("4.5", marks=pytest.mark.slow)])
def minicpm(cluster, tmp_path_factory, request):
    from tests.support.miniatures.minicpm import build_minicpm

    folder = tmp_path_factory.mktemp("minicpm")
    build_minicpm(folder, request.param)
    small_cache = "engine_cpu.kv_cache_memory_bytes = 300_000_000"
    with hosting(cluster, f"minicpm-o-{request.param}", folder, small_cache) as hosted:
        yield hosted


def test_minicpm_counts_tokens_as_vllm_does(minicpm):
    requests = [
        [wav(noise(length / 16_000))] for length in (160, 1280, 15_999, 16_001, 17_700, 40_640)
    ]
    sizes = [(1, 1), (448, 448), (462, 448), (600, 1500), (1920, 1080), (4000, 16)]
    requests += [[image(colour(9, 9, 9, *size))] for size in sizes]
    requests += [[film(seconds, sound)] for seconds in (0.1, 3, 20) for sound in (None, tone(2))]
    requests += [
        [wav(tone(1)), image(colour(9, 9, 9)), film(2, tone(2))],
        [image(colour(9, 9, 9))] * 11,
        [saved("TIFF", colour(9, 9, 9), colour(9, 9, 9, 600, 900)), image(colour(9, 9, 9))],
    ]
    assert all(outcome.result.text for outcome in minicpm.ask_together(requests))


def test_minicpm_survives_clips_with_different_numbers_of_pieces_in_one_batch(minicpm):
    lengths = [480_000, 480_001, 500_000, 980_000] * 2
    outcomes = minicpm.ask_together([[wav(noise(length / 16_000))] for length in lengths])
    clips = [[len(samples) for samples, _ in outcome.media("audio")] for outcome in outcomes]
    assert (list(map(sum, clips)), max(map(max, clips))) == (lengths, 480_000)
    assert all(outcome.result.text for outcome in outcomes)


def test_minicpm_hears_the_last_second_of_a_long_clip(minicpm):
    assert minicpm.notices_difference(*map(wav, with_last_second_changed(45)))


def test_minicpm_hears_a_videos_sound(minicpm):
    assert minicpm.notices_difference(film(3, tone(3, 300)), film(3, tone(3, 900)))


def test_minicpm_transcribes_and_would_stop_where_its_speech_ends(minicpm):
    outcome = minicpm.ask(SAMPLE.read_bytes(), task="transcribe")
    assert outcome.result.segments
    assert "<|tts_eos|>" in minicpm.text_of(outcome.requests[0].stop_token_ids)


def test_minicpm_sees_the_last_of_slices_that_are_encoded_in_several_batches(minicpm):
    def pages(changed):
        return saved("TIFF", *(colour(250 * (n == changed), 9, 9, 600, 600) for n in range(6)))

    # Each page is an overview and two slices, so the last page ends in the second batch of 16.
    assert minicpm.notices_difference(pages(None), pages(5))


def test_minicpm_gives_the_beams_of_transformers(minicpm):
    """transformers has only the language model of MiniCPM-o, so this asks without media."""
    import torch
    from safetensors.torch import load_file
    from transformers import AutoConfig, AutoModelForCausalLM

    fields = {"messages": [{"role": "user", "content": "Hello"}], "beams": 3, "n": 3}
    reply = minicpm.cluster.client.chat(model=minicpm.model, max_tokens=8, **fields)
    job = minicpm.cluster.client.get(reply["id"].removeprefix("chatcmpl-"))
    prompt = minicpm.outcome(job).requests[0].prompt["prompt_token_ids"]
    settings = json.loads((minicpm.folder / "config.json").read_text())
    del settings["model_type"], settings["auto_map"]
    kind = "qwen2" if minicpm.model.endswith("2.6") else "qwen3"
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **settings), dtype="float32"
    )
    weights = load_file(minicpm.folder / "model.safetensors")
    model.load_state_dict({name: weights[f"llm.{name}"] for name in model.state_dict()})
    theirs = model.generate(
        torch.tensor([prompt]), num_beams=3, num_return_sequences=3, max_new_tokens=8
    )
    wanted = [minicpm.text_of(tokens).strip() for tokens in theirs[:, len(prompt) :].tolist()]
    assert [choice.text for choice in job.result.choices] == wanted


def test_minicpms_beams_hear_the_sound_from_the_cache_as_a_plain_answer_does(minicpm):
    for sound in (wav(noise(9)), wav(tone(9))):
        (plain,) = minicpm.ask(sound, logprobs=True, max_tokens=2).result.choices
        beams = minicpm.ask(sound, logprobs=True, max_tokens=2, beams=10, n=10)
        same = next(each for each in beams.result.choices if each.text == plain.text)
        assert beams.completions[-1].cached_tokens > 0
        assert [token.logprob for token in same.logprobs] == pytest.approx(
            [token.logprob for token in plain.logprobs], abs=1e-4
        )
