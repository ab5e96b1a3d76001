import numpy as np
import pytest

from omnispool_worker.media.audio.mixing import FRAME_SAMPLES
from omnispool_worker.media.audio.voice_detection import VoiceDetector
from tests.support.media import speech, tone


def frames_of(sound):
    whole_frames = len(sound) // FRAME_SAMPLES * FRAME_SAMPLES
    return sound[:whole_frames].astype("f4").reshape(-1, FRAME_SAMPLES)


def test_speech_is_told_from_a_tone():
    assert np.median(VoiceDetector().probabilities(frames_of(speech()))) > 0.9
    assert np.median(VoiceDetector().probabilities(frames_of(tone(3)))) < 0.1


def test_the_state_is_carried_from_one_block_to_the_next():
    frames = frames_of(speech())
    whole = VoiceDetector().probabilities(frames)
    detector = VoiceDetector()
    in_blocks = [detector.probabilities(block) for block in np.array_split(frames, 3)]
    assert np.concatenate(in_blocks) == pytest.approx(whole, abs=1e-3)
