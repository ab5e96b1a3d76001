import numpy as np
import pytest

from tests.support.media import noise, speech

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("samples", [8000, 8001, 40_159, 479_700, 480_000])
@pytest.mark.parametrize("ending", ["as it is", "in a click"])
def test_a_clips_own_frames_are_as_with_full_padding(samples, ending):
    from transformers import WhisperFeatureExtractor

    from omnispool_worker.engine.clip_padding import with_least_padding

    clip = np.resize(speech(), samples) / 1000
    if ending == "in a click":  # the loudest frame then lies past the clip's own
        clip[-1] = 1
    extractor, clips = WhisperFeatureExtractor(feature_size=128), [clip, noise(0.3)]
    options = {"sampling_rate": 16_000, "padding": "max_length", "return_attention_mask": True}
    full, least = extractor(clips, **options), with_least_padding(extractor, clips, **options)
    assert least.input_features.shape[-1] <= samples / 160 + 4
    for row, frames in enumerate(full.attention_mask.sum(-1)):
        assert least.attention_mask[row].sum() == frames
        own = (each.input_features[row, :, :frames] for each in (least, full))
        np.testing.assert_allclose(*own, atol=1e-5)
