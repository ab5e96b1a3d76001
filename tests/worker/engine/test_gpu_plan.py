"""The sum for a card, with the published models' sizes. No card has confirmed it."""

import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.configuration import GIB
from omnispool_worker.engine.gpu_plan import plan_for_gpu
from omnispool_worker.engine.model_size import read_model_size
from omnispool_worker.gpus import Gpu
from tests.support.gpus import MIB, hollow_model, install_nvcc

QWEN_7B = {
    "hidden_size": 3584,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "intermediate_size": 18944,
}
MODELS = {
    "whisper-large-v3": (
        {"d_model": 1280, "decoder_layers": 32, "encoder_ffn_dim": 5120}
        | {"max_source_positions": 1500, "torch_dtype": "float32"},
        {"model.all": 1.55e9},
    ),
    "qwen2-audio-7b": ({"text_config": {"intermediate_size": 11008}}, {"all": 8.4e9}),
    "qwen2.5-omni-7b": (
        {"thinker_config": {"text_config": QWEN_7B}},
        {"thinker.all": 8.93e9, "talker.all": 1.35e9, "token2wav.all": 0.9e9},
    ),
    "minicpm-o-2.6": (QWEN_7B, {"llm.all": 8.4e9, "tts.all": 0.3e9}),
}
QWEN3_8B = (
    {"hidden_size": 4096, "num_hidden_layers": 36, "num_attention_heads": 32}
    | {"num_key_value_heads": 8, "head_dim": 128, "intermediate_size": 12288},
    {"all": 8.19e9},
)
T4, CARD_24, H100 = (
    Gpu("card", 0, total * MIB, capability=capability)
    for total, capability in ((15360, 7.5), (24564, 8.9), (81559, 9))
)


@pytest.fixture
def plan(tmp_path):
    def plan(model, gpu, *lines):
        (tmp_path / "models.toml").write_text("\n".join([f'[models."{model}"]', *lines]))
        files = QWEN3_8B if model == "qwen3-8b" else MODELS[model]
        size = read_model_size(hollow_model(tmp_path / model, *files))
        return plan_for_gpu(load_catalogue(tmp_path / "models.toml")[model], size, gpu)

    return plan


def test_the_cache_is_counted_as_vllm_counts_it(tmp_path):
    size = read_model_size(hollow_model(tmp_path, *MODELS["whisper-large-v3"]))
    assert round(2 * size.cache_per_token * size.encoder_positions / MIB) == 234


@pytest.mark.parametrize("model", MODELS)
def test_each_model_fits_24_gb_and_uses_80(plan, model):
    small, large = plan(model, CARD_24), plan(model, H100)
    assert small.fits
    assert large.arguments["max_model_len"] == load_catalogue()[model].context_tokens
    assert large.arguments["max_num_seqs"] >= max(64, 2 * small.arguments["max_num_seqs"])
    assert large.arguments["max_num_batched_tokens"] >= 16384


def test_whisper_gets_float16_several_windows_a_step_and_a_batch_that_its_cache_holds(plan):
    arguments = plan("whisper-large-v3", CARD_24).arguments
    assert arguments["dtype"] == "float16"
    assert arguments["max_num_batched_tokens"] >= 5 * 1500
    assert 32 <= arguments["max_num_seqs"] < 64


def test_the_context_shrinks_to_fit_but_still_holds_five_clips(plan):
    assert 5000 < plan("qwen2-audio-7b", CARD_24).arguments["max_model_len"] < 8192


def test_a_card_that_is_too_small_or_too_old_or_in_use(plan):
    on_a_t4 = plan("qwen2.5-omni-7b", T4)
    assert not on_a_t4.fits
    assert on_a_t4.arguments["dtype"] == "float16"
    assert plan("qwen2.5-omni-7b", T4, "engine.tensor_parallel_size = 2").fits
    half_used = plan("whisper-large-v3", Gpu("card", 40 * GIB, 80 * GIB))
    assert 0.4 < half_used.arguments["gpu_memory_utilization"] < 0.5


def test_the_entrys_own_settings_stay_and_are_counted(plan):
    own = plan("qwen2-audio-7b", CARD_24, "engine.max_model_len = 8192", "engine.max_num_seqs = 3")
    assert (own.arguments["max_model_len"], own.arguments["max_num_seqs"]) == (8192, 3)
    assert own.needed > plan("qwen2-audio-7b", CARD_24).needed
    shared = plan("whisper-large-v3", H100, "engine_cuda.gpu_memory_utilization = 0.15")
    assert shared.arguments["max_num_seqs"] < 32


def test_a_text_models_memory_goes_to_its_context_and_not_to_one_step(plan):
    small, large = plan("qwen3-8b", CARD_24), plan("qwen3-8b", H100)
    assert small.fits
    assert small.arguments["max_num_batched_tokens"] <= 4096
    assert small.arguments["max_model_len"] > 30_000
    assert large.arguments["max_num_batched_tokens"] == 8192


def test_qwen3_omni_needs_80_gb(tmp_path):
    text = {"hidden_size": 2048, "num_hidden_layers": 48, "head_dim": 128, "intermediate_size": 768}
    text |= {"num_key_value_heads": 4, "moe_intermediate_size": 768, "num_experts_per_tok": 8}
    parts = {"thinker.all": 31.7e9, "talker.all": 3.3e9, "code2wav.all": 0.2e9}
    size = read_model_size(hollow_model(tmp_path, {"thinker_config": {"text_config": text}}, parts))
    assert size.parameters == 31.7e9
    entry = load_catalogue()["qwen3-omni-30b"]
    assert plan_for_gpu(entry, size, H100).fits
    assert plan_for_gpu(entry, size, H100).arguments["max_model_len"] == 32768
    assert not plan_for_gpu(entry, size, Gpu("card", 0, 48 * GIB)).fits


def test_a_b200_does_without_flashinfer_unless_it_can_be_built(plan, tmp_path, monkeypatch):
    b200 = Gpu("card", 0, 180 * GIB, capability=10.0)
    install_nvcc(tmp_path, monkeypatch, release=None)
    assert plan("qwen3-8b", b200).arguments["attention_backend"] == "TRITON_ATTN"
    assert "attention_backend" not in plan("qwen3-8b", H100).arguments
    own = plan("qwen3-8b", b200, 'engine.attention_config = { backend = "FLASH_ATTN" }')
    assert "attention_backend" not in own.arguments
    install_nvcc(tmp_path, monkeypatch, release="13.0")
    assert "attention_backend" not in plan("qwen3-8b", b200).arguments
