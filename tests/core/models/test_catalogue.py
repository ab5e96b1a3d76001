import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue, load_helper_entries
from omnispool.models.languages import language_code
from omnispool.models.thresholds import Thresholds
from omnispool_worker.engine.configuration import engine_arguments

MODELS = """
[models.whisper-large-v3.engine]
tensor_parallel_size = 2
[models.whisper-large-v3.engine_cuda]
gpu_memory_utilization = 0.4

[models."mine-1.5"]
family = "whisper"
weights = "/models/minë"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_users_file_adds_and_changes_models(tmp_path, encoding, newline):
    (path := tmp_path / "models.toml").write_text(MODELS, encoding, newline=newline)
    catalogue = load_catalogue(path)
    assert catalogue["mine-1.5"].weights == "/models/minë"
    assert catalogue["mine-1.5"].tasks == ["transcribe", "translate"]
    cuda, cpu = (engine_arguments(catalogue["whisper-large-v3"], d, {}) for d in ("cuda", "cpu"))
    assert (cuda["tensor_parallel_size"], cuda["gpu_memory_utilization"]) == (2, 0.4)
    assert (cuda["max_model_len"], cuda["trust_remote_code"]) == (448, False)
    assert (cpu["dtype"], "gpu_memory_utilization" in cpu) == ("float32", False)


@pytest.mark.parametrize(
    ("change", "kept"),
    [("engine.max_num_seqs = 8", (True, 15)), ("weights = '/mine'", (None, 30))],
)
def test_what_was_measured_on_the_built_in_weights_goes_with_them(tmp_path, change, kept):
    (path := tmp_path / "models.toml").write_text(f"[models.whisper-base]\n{change}")
    entry = load_catalogue(path)["whisper-base"]
    assert (entry.timestamps, entry.padding_seconds) == kept


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[models.a]\nfamily = 'whisper'", "`weights`"),
        ("[models.a]\nfamily = 'wisper'", "`family` must be"),
        ("[models.whisper-base]\nrevison = 'x'", "`revison`"),
        ("[models.whisper-base]\nsecond_opinions = false", "is gone. Delete that line"),
        ("[models.whisper-base.thresholds]\nclear_vioce = 1", "Did you mean 'clear_voice'"),
        ("[models.whisper-base.thresholds]\nclear_voice = 70", "`thresholds.clear_voice`: .* 1"),
        ("[models.whisper-base]\nthresholds = 3", "`thresholds`"),
        ("[models.a-1.5]\nfamily = 'whisper'", "has a dot"),
        ("[model.a]", "only"),
        ("[models", "as TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    (path := tmp_path / "models.toml").write_text(text)
    with pytest.raises(SetupError, match=cause):
        load_catalogue(path)


def test_an_entry_overrides_only_the_thresholds_that_it_names(tmp_path):
    (path := tmp_path / "models.toml").write_text("models.whisper-base.thresholds.no_speech = 0.6")
    catalogue = load_catalogue(path)
    assert catalogue["whisper-base"].thresholds == Thresholds(no_speech=0.6)
    assert catalogue["whisper-tiny"].thresholds == Thresholds()


def test_the_aligner_is_pinned_to_the_files_of_the_model_of_its_name():
    model, aligner = load_catalogue()["whisper-tiny"], load_helper_entries()["whisper-tiny"]
    assert (aligner.weights, aligner.revision) == (model.weights, model.revision)
    assert len(model.revision) == 40


def test_languages_as_people_write_them():
    written = [
        "pt",
        "PT",
        "pt-BR",
        "zh_Hans_CN",
        " German ",
        "haitian creole",
        "xx",
        "not-a-language",
    ]
    assert list(map(language_code, written)) == ["pt", "pt", "pt", "zh", "de", "ht", None, None]
