import importlib
import json
import sys

import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue
from omnispool.models.tested_versions import TESTED
from omnispool_worker.engine.configuration import engine_arguments
from omnispool_worker.engine.patches import extension, extension_name, table
from omnispool_worker.engine.patches.table import PATCHES, should_apply
from omnispool_worker.families import FAMILIES

RELEASED_NAME = "omnispool_worker.engine.{}.Extension"
FOR_WHISPER = {"encoder_order", "encoder_lengths", "encoder_reuse"}


@pytest.fixture
def applied(monkeypatch):
    """Lists the patches that are asked for, and applies none to the tests' own process."""
    names = []
    monkeypatch.setattr(table, "apply_patch", names.append)
    monkeypatch.setattr(extension, "apply_patch", names.append)
    before = set(vars(extension))
    yield names
    for name in set(vars(extension)) - before:
        delattr(extension, name)
    for name in PATCHES:
        sys.modules.pop(f"omnispool_worker.engine.{name}", None)


def load_as_vllm_does(class_name):
    module, _, attribute = class_name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def extension_for(model, device, setting, folder):
    line = f'models."{model}".engine_{device}.worker_extension_cls = "{setting}"'
    (folder / "models.toml").write_text("" if setting is None else line)
    entry = load_catalogue(folder / "models.toml")[model]
    family = FAMILIES[entry.family]
    arguments = engine_arguments(entry, device, family.engine_arguments)
    changed = family.vllm_changes.applied_to(arguments, entry, device)
    return load_as_vllm_does(changed["worker_extension_cls"])


@pytest.mark.parametrize(
    ("model", "device", "setting", "patches"),
    [
        ("whisper-tiny", "cpu", None, {*FOR_WHISPER, "whisper_cpu"}),
        ("whisper-tiny", "cuda", None, FOR_WHISPER),
        ("whisper-tiny", "cpu", "", FOR_WHISPER),
        ("whisper-tiny", "cpu", "json.JSONEncoder", FOR_WHISPER),
        (
            "whisper-tiny",
            "cpu",
            RELEASED_NAME.format("whisper_cpu"),
            {*FOR_WHISPER, "whisper_cpu"},
        ),
        ("qwen2.5-omni-3b", "cuda", "", {"omni_positions"}),
        ("qwen2.5-omni-3b", "cpu", RELEASED_NAME.format("omni_positions"), {"omni_positions"}),
        ("minicpm-o-2.6", "cpu", None, {"without_cuda"}),
        ("minicpm-o-2.6", "cpu", RELEASED_NAME.format("without_cuda"), {"without_cuda"}),
    ],
)
def test_a_model_file_can_remove_a_speed_up_but_no_correction(
    tmp_path, applied, model, device, setting, patches
):
    extension_for(model, device, setting, tmp_path)
    assert set(applied) == {"start_errors", "held_outputs", "mapped_media", *patches}


def test_the_extension_has_the_methods_of_the_users_own(applied):
    loaded = load_as_vllm_does(extension_name(["encoder_order"], "json.JSONEncoder"))
    assert issubclass(loaded, json.JSONEncoder)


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
    (tmp_path / "models.toml").write_text(f'models."{model}".engine.{argument} = {value}')
    entry = load_catalogue(tmp_path / "models.toml")[model]
    family = FAMILIES[entry.family]
    arguments = engine_arguments(entry, "cuda", family.engine_arguments)
    assert arguments[argument]
    assert not family.vllm_changes.applied_to(arguments, entry, "cuda")[argument]
