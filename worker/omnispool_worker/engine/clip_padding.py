"""Avoids computing audio features for padding that the omni models would throw away.

Qwen2.5-Omni's processor pads every clip to 300 s (transformers' processing_qwen2_5_omni.py:143),
and MiniCPM-o's to 30 s (vLLM's transformers_utils/processors/minicpmo.py:221). Both then keep only
the clip's own frames. This is no plugin patch, since features are made in the job processes. Delete
it when those processors pad to the longest clip.
"""

import math
from typing import Any

from transformers import WhisperFeatureExtractor

_MODELS_THAT_DROP_PADDING = ("qwen2_5_omni", "minicpmo")

_as_shipped = WhisperFeatureExtractor.__call__


def with_least_padding(extractor: Any, clips: Any, **options: Any) -> Any:
    """Extracts the clips' features with the least padding that leaves their frames unchanged."""
    # Pad with one FFT window of silence, or the STFT would fill the last frames with a reflection
    # of the clip. Even frames that are later dropped matter: the extractor clamps all values to a
    # range below the loudest frame.
    hops = math.ceil((max(map(len, clips)) + extractor.n_fft) / extractor.hop_length)
    options["max_length"] = min(extractor.n_samples, hops * extractor.hop_length)
    return _as_shipped(extractor, clips, **options)


def pad_no_more_than_needed(model_type: str) -> None:
    """Changes the feature extractor for this whole process, which serves only the one model."""
    if model_type in _MODELS_THAT_DROP_PADDING:
        WhisperFeatureExtractor.__call__ = with_least_padding
