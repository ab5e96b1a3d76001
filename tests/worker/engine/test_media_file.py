import pickle
from pathlib import Path

import pytest

pytestmark = pytest.mark.engine


def features_of(tensor):
    from vllm.multimodal import inputs

    field = inputs.MultiModalFieldElem(tensor, inputs.MultiModalBatchedField())
    item = inputs.MultiModalKwargsItem({"input_features": field})
    return [inputs.MultiModalFeatureSpec(item, "audio", "one", inputs.PlaceholderRange(0, 1500))]


@pytest.mark.parametrize("frames", [0, 1, 3000])
def test_features_are_read_back_and_outlive_their_file(frames):
    import torch

    from omnispool_worker.engine.media_file import MediaFile, read_features

    tensor = torch.rand(80, frames).to(torch.bfloat16)
    file = MediaFile(features_of(tensor))
    (feature,) = read_features(**file.address)
    assert pickle.loads(pickle.dumps(file)) is None
    path = file.address["path"]
    del file
    assert not Path(path).exists()
    assert torch.equal(feature.data["input_features"].data, tensor)


def test_a_cancelled_request_never_gets_the_sound_that_took_its_descriptor():
    import torch

    from omnispool_worker.engine.media_file import MediaFile, read_features

    cancelled = MediaFile(features_of(torch.zeros(80, 10))).address
    another = MediaFile(features_of(torch.ones(80, 10)))
    with pytest.raises(FileNotFoundError):
        read_features(**cancelled | {"path": another.address["path"]})
