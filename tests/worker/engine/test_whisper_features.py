import numpy as np
import pytest

from tests.support.media import noise, speech

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("bands", [80, 128])
@pytest.mark.parametrize("samples", [8000, 123_457, 479_700, 479_999, 480_000])
def test_the_features_are_those_of_transformers(bands, samples):
    import torch
    from transformers import WhisperFeatureExtractor

    from omnispool_worker.engine.whisper_features import WhisperFeatures

    audio = np.resize(speech(), samples) + noise(30)[:samples] / 100
    extractor = WhisperFeatureExtractor(bands)
    (wanted,) = extractor(audio, sampling_rate=16_000).input_features
    found = WhisperFeatures(extractor.mel_filters, torch.float32).log_mel(audio, 480_000)
    assert np.abs(found.numpy() - wanted).max() < 1e-3
