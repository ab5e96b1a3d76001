from fnmatch import fnmatch

import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine import weights

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
MISTRAL = ["consolidated.safetensors", *SHARDS, "params.json", "config.json", "tekken.json"]


@pytest.mark.parametrize(
    ("files", "arguments", "expected"),
    [
        (MISTRAL, {}, MISTRAL[:1]),
        (MISTRAL, {"load_format": "mistral"}, MISTRAL[:1]),
        (MISTRAL, {"load_format": "safetensors"}, SHARDS),
        ([*SHARDS, "pytorch_model.bin", "model.fp32.safetensors", "config.json"], {}, SHARDS),
        (["pytorch_model.bin", "config.json"], {}, ["pytorch_model.bin"]),
    ],
)
def test_one_copy_of_the_weights_is_downloaded(tmp_path, monkeypatch, files, arguments, expected):
    def fetch(_entry, wanted, left_out, download):
        for name in files:
            if any(fnmatch(name, p) for p in wanted) and not any(
                fnmatch(name, p) for p in left_out
            ):
                (tmp_path / name).touch()
        return tmp_path

    monkeypatch.setattr(weights, "fetch_from_hub", fetch)
    if expected == SHARDS:
        (tmp_path / SHARDS[0]).touch()  # from a download that was cut short
    weights.fetch_weights(
        load_catalogue()["voxtral-mini-3b"].model_copy(update={"engine": arguments})
    )
    configuration = [name for name in files if name.endswith(".json")]
    assert {path.name for path in tmp_path.iterdir()} == {*expected, *configuration}
