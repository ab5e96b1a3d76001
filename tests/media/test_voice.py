import numpy as np
import onnxruntime
import pytest

from omnispool_worker.media.silero import STATE_SHAPE, load_model, packaged_file
from tests.support.media import noise, silence, speech, tone


@pytest.mark.parametrize("block", [1, 7, 128])
def test_our_network_equals_sileros_own_model_however_the_frames_are_split(block):
    sound = np.concatenate([noise(1), speech(), silence(1), tone(1), speech() / 100])
    rows = np.lib.stride_tricks.sliding_window_view(sound.astype("f4"), 576)[::512].copy()
    theirs = onnxruntime.InferenceSession(packaged_file("silero_vad_16k_sequence.onnx"))
    fresh = dict.fromkeys("hc", np.zeros((1, 1, 128), "f4"))
    wanted = theirs.run(["speech_probs"], {"input": rows, **fresh})[0].ravel()

    state = np.zeros(STATE_SHAPE, "f4")
    found = [load_model()(rows[at : at + block], state) for at in range(0, len(rows), block)]

    assert wanted.min() < 0.05 < 0.95 < wanted.max()
    assert np.concatenate(found) == pytest.approx(wanted, abs=1e-3)
