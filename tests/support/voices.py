"""Recordings of two voices, made from the bundled sentences."""

import json

import numpy as np

from omnispool_worker.samples import SENTENCES, deepened, speech_samples
from tests.support.media import RATE, silence, wav

ONE = np.concatenate([speech_samples(word) for word in SENTENCES])
OTHER = deepened(ONE)
TEXT = " ".join(SENTENCES.values())
CHANGE = len(ONE) / RATE + 0.25  # the middle of the pause between the two


def saying(text, **steps):
    """A job's fields, by which the scripted engine hears this in each window."""
    return {"hint": json.dumps({"say": text, **steps})}


def dialogue():
    """Each says the three sentences. The scripted engine should hear `TEXT` twice."""
    return wav(np.concatenate([ONE, silence(0.5), OTHER]))


def call():
    """The same on two channels, of which the second speaks first."""
    first, second = np.pad(ONE, (0, len(OTHER) + RATE)), np.pad(OTHER, (len(ONE) + RATE, 0))
    return wav(np.stack([second, first], axis=1))
