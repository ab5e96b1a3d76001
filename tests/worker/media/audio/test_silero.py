import numpy as np
import onnxruntime
import pytest

from omnispool_worker.media.audio.silero import load_model, model_path
from tests.support.media import noise, speech, tone


@pytest.mark.parametrize("frames", [slice(None), slice(50, 51)], ids=["many frames", "one"])
def test_the_quicker_form_gives_what_the_makers_model_does(frames):
    sound = np.concatenate([noise(1), speech(), np.zeros(8000), tone(1), speech() / 20])
    rows = np.lib.stride_tricks.sliding_window_view(sound.astype("f4"), 576)[::512]
    state = np.zeros((1, 1, 128), "f4")
    inputs = {"input": rows[frames].copy(), "h": state, "c": state}
    theirs = onnxruntime.InferenceSession(model_path()).run(None, inputs)
    for ours, expected in zip(load_model().run(None, inputs), theirs, strict=True):
        assert ours == pytest.approx(expected, abs=1e-4, rel=1e-4)
