"""Inputs that any working model can tell apart, to check that a batch does not mix up requests.

The speech is synthetic, from Piper's en_US-ljspeech-medium voice.
"""

import io
import wave
from importlib.resources import files

import numpy as np

from omnispool_worker.media.audio.mixing import Samples

# Each recording is one short sentence, named after a word that only that sentence contains.
SENTENCES = {
    "river": "The river is cold today.",
    "garden": "My garden needs more water.",
    "window": "Please open the window.",
}
SPOKEN_WORDS = tuple(SENTENCES)
COLOURS = {"red": (220, 0, 0), "green": (0, 170, 0), "blue": (0, 0, 220)}


def speech_file(word: str) -> bytes:
    """Returns the recording as a WAV file: mono, 16 bits, 16 kHz."""
    return files(__name__).joinpath(f"{word}.wav").read_bytes()


def speech_samples(word: str) -> Samples:
    with wave.open(io.BytesIO(speech_file(word))) as recording:
        samples = np.frombuffer(recording.readframes(recording.getnframes()), "<i2")
    return np.asarray(samples / 2**15, np.float32)


def deepened(samples: Samples) -> Samples:
    """Returns the speech slowed down and so deeper, to pass for a second speaker."""
    places = np.arange(0, len(samples), 0.7)
    return np.asarray(np.interp(places, np.arange(len(samples)), samples), np.float32)
