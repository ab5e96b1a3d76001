import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.gpus import list_gpus
from omnispool_worker.preflight import checks
from omnispool_worker.preflight.memory_needs import WORKER_GB
from tests.support.gpus import hollow_model, install_nvidia_smi

SMALL, LARGE = ("Tesla T4", 15360, 0, 7.5), ("NVIDIA H100, PCIe", 81559, 500, 9.0)


@pytest.fixture
def findings(tmp_path):
    def findings(folder, *lines, model="qwen2-audio-7b"):
        lines = [f'[models."{model}"]', f'weights = "{folder}"', *lines]
        (tmp_path / "models.toml").write_text("\n".join(lines))
        return list(checks.check_model(load_catalogue(tmp_path / "models.toml")[model]))

    return findings


@pytest.fixture
def cards(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "is_cpu_build", lambda: False)
    return lambda *cards, **options: install_nvidia_smi(tmp_path, monkeypatch, *cards, **options)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"model.bin": b"weights", "vocabulary.txt": b""}, "faster-whisper"),
        ({"ggml-base.bin": b"weights"}, "whisper.cpp"),
        ({"adapter_model.safetensors": b"x", "adapter_config.json": b"{}"}, "LoRA"),
        ({"training_args.bin": b"x"}, "lacks weights"),
        ({"model.safetensors": b"version https://git-lfs.github.com/spec/v1"}, "git lfs pull"),
        ({"model.safetensors": b"<html>Not found</html>"}, "not a safetensors file"),
        ({"model.safetensors": b""}, "holds no weights"),
        (
            {"a.safetensors": b"x"}
            | {"m.index.json": b'{"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}'},
            "lacks b.safetensors",
        ),
    ],
)
def test_a_folder_without_usable_weights_fails(tmp_path, findings, files, cause):
    (folder := tmp_path / "model").mkdir()
    for name, content in (files | {"config.json": b"{}"}).items():
        (folder / name).write_bytes(content)
    (finding,) = findings(folder)
    assert finding.level == "failed"
    assert cause in finding.detail


def test_weights_that_are_cut_short_fail(tmp_path, findings):
    folder = hollow_model(tmp_path / "model", {}, {"all": 1000})
    assert [finding.level for finding in findings(folder)] == ["ok"]
    with (folder / "model.safetensors").open("r+b") as file:
        file.truncate(1500)
    assert [(f.level, "cut short" in f.detail) for f in findings(folder)] == [("failed", True)]


def test_each_card_gets_its_own_sum(tmp_path, findings, cards):
    cards(SMALL, LARGE)
    folder = hollow_model(tmp_path / "model", {}, {"all": 8.4e9})
    small, large = findings(folder)
    assert (small.level, large.level) == ("warning", "ok")
    assert "GPU 1" in large.subject
    assert "max_model_len = 8192" in large.detail
    (too_few,) = findings(folder, "engine.tensor_parallel_size = 4")
    assert too_few.level == "failed"


def test_cards_come_in_the_order_that_vllm_takes_them(cards, monkeypatch):
    cards(SMALL, LARGE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1,0")
    assert [(gpu.name, gpu.capability) for gpu in list_gpus()] == [(LARGE[0], 9), (SMALL[0], 7.5)]


@pytest.mark.parametrize(
    "line", ["enable_lora = true", 'revision = "main"', 'logprobs_mode = "raw_logits"']
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(tmp_path, findings, line):
    (finding,) = findings(hollow_model(tmp_path / "model", {}, {"all": 10}), f"engine.{line}")
    assert finding.level == "failed"
    assert f"`{line.split()[0]}`" in finding.detail


def test_remote_code_is_pinned_unless_the_weights_are_others(tmp_path):
    with_code = [entry for entry in load_catalogue().values() if entry.trust_remote_code]
    assert {len(entry.revision) for entry in with_code} == {40}
    (tmp_path / "models.toml").write_text('models."minicpm-o-2.6".weights = "me/my-minicpm"')
    entry = load_catalogue(tmp_path / "models.toml")["minicpm-o-2.6"]
    assert entry.revision is None
    assert "Pin" in next(checks.check_model(entry)).remedy


def test_doctor_gives_parakeet_the_memory_that_up_allows_for(tmp_path, findings, monkeypatch):
    monkeypatch.setattr(checks, "is_cpu_build", lambda: True)
    folder = hollow_model(tmp_path / "model", {}, {"encoder": 627e6})
    (finding,) = findings(folder, model="parakeet-v3")
    assert f"It needs about {WORKER_GB['parakeet-v3']:.1f} GB" in finding.detail
