import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue
from omnispool.models.tested_versions import TESTED
from omnispool_worker.engine.configuration import engine_arguments
from omnispool_worker.engine.patches.table import PATCHES, should_apply
from omnispool_worker.families import FAMILIES

EVERYWHERE = {"start_errors", "held_outputs", "bulk_logprobs", "mapped_media"}
FOR_WHISPER = {"encoder_order", "encoder_lengths", "encoder_reuse"}
FOR_MINICPM = {"padded_clips", "slice_batches"}
OWN_EXTENSION = 'engine.worker_extension_cls = "json.JSONEncoder"'


def entry_with(line, model, folder):
    (folder / "models.toml").write_text(f'[models."{model}"]\n{line}')
    return load_catalogue(folder / "models.toml")[model]


@pytest.mark.parametrize(
    ("model", "device", "line", "patches"),
    [
        ("whisper-tiny", "cpu", "", {*FOR_WHISPER, "whisper_cpu"}),
        ("whisper-tiny", "cuda", "", FOR_WHISPER),
        ("whisper-tiny", "cpu", 'precision = "float32"', FOR_WHISPER),
        ("whisper-tiny", "cpu", OWN_EXTENSION, {*FOR_WHISPER, "whisper_cpu"}),
        ("qwen2.5-omni-3b", "cuda", OWN_EXTENSION, {"omni_positions"}),
        ("minicpm-o-2.6", "cpu", 'precision = "float32"', {*FOR_MINICPM, "without_cuda"}),
        ("minicpm-o-2.6", "cuda", "", FOR_MINICPM),
    ],
)
def test_a_model_file_can_remove_a_speed_up_but_no_correction(
    tmp_path, model, device, line, patches
):
    entry = entry_with(line, model, tmp_path)
    chosen = FAMILIES[entry.family].vllm_changes.patches_for(entry, device)
    assert set(chosen) == EVERYWHERE | patches


def test_a_users_own_extension_reaches_vllm_as_it_is_named(tmp_path):
    arguments = engine_arguments(entry_with(OWN_EXTENSION, "whisper-tiny", tmp_path), "cpu", {})
    changed = FAMILIES["whisper"].vllm_changes.applied_to(arguments)
    assert changed["worker_extension_cls"] == "json.JSONEncoder"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("", 'set `precision = "float32"`'),
        ("omnispool_worker.engine.whisper_cpu.Extension", '`precision = "int8"`'),
        ("omnispool_worker.engine.omni_positions.Extension", "family applies that patch"),
        ("omnispool_worker.engine.without_cuda.Extension", "family applies that patch"),
    ],
)
def test_a_removed_extension_is_refused_with_the_new_way(tmp_path, name, advice):
    entry = entry_with(f'engine_cpu.worker_extension_cls = "{name}"', "whisper-tiny", tmp_path)
    with pytest.raises(SetupError, match=advice):
        engine_arguments(entry, "cpu", {})


@pytest.mark.parametrize("name", PATCHES)
def test_each_patch_is_written_for_the_tested_vllm_and_refuses_another(name):
    assert should_apply(name, f"{TESTED['vllm']}+cpu", allow_untested=False)
    with pytest.raises(SetupError, match=f"{name} is written for vLLM"):
        should_apply(name, "0.99.0", allow_untested=False)


def test_an_untested_version_that_is_allowed_gets_the_patches_that_cannot_spoil_it():
    kept = {name for name in PATCHES if should_apply(name, "0.99.0", allow_untested=True)}
    assert kept == PATCHES.keys() - {"omni_positions"}


@pytest.mark.parametrize(
    ("model", "argument", "value"),
    [
        ("whisper-tiny", "enable_prefix_caching", "true"),
        ("qwen2.5-omni-3b", "enable_prefix_caching", "true"),
        ("qwen2.5-omni-3b", "mm_processor_cache_gb", "4"),
        ("qwen2-audio-7b", "mm_processor_cache_gb", "4"),
    ],
)
def test_a_cache_that_would_mix_up_jobs_stays_off(tmp_path, model, argument, value):
    entry = entry_with(f"engine.{argument} = {value}", model, tmp_path)
    family = FAMILIES[entry.family]
    arguments = engine_arguments(entry, "cuda", family.engine_arguments)
    assert arguments[argument]
    assert not family.vllm_changes.applied_to(arguments)[argument]
