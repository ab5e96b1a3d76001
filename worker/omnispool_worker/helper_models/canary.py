"""Self-tests on known input, which each helper model must pass before it is used for a job."""

import io

import numpy as np
from PIL import Image, ImageDraw

from omnispool_worker.helper_models.entities import EntityFinder
from omnispool_worker.helper_models.ocr import TextReader
from omnispool_worker.helper_models.speakers.embedding import Embedding
from omnispool_worker.helper_models.speakers.segmentation import Segmentation
from omnispool_worker.helper_models.words.aligner import Aligner
from omnispool_worker.helper_models.words.warping import POSITION_SAMPLES
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, SAMPLE_RATE
from omnispool_worker.samples import SENTENCES, deepened, speech_samples

_SILENCE = np.zeros(3 * SAMPLE_RATE, np.float32)


class CanaryFailed(Exception):
    """A helper model runs, but gives answers that no working one would."""


def check_aligner(aligner: Aligner) -> None:
    """Checks that the aligner attends to each of two sentences in that sentence's own sound."""
    first, second = speech_samples("river"), speech_samples("garden")
    opening = aligner.tokens_of(f" {SENTENCES['river']}")
    tokens = opening + aligner.tokens_of(f" {SENTENCES['garden']}")
    attention = aligner.attention(np.concatenate([first, second]), tokens, "en")
    in_first = attention[:-1, : len(first) // POSITION_SAMPLES].sum(axis=1)
    if not in_first[: len(opening)].mean() > 2 * in_first[len(opening) :].mean():
        raise CanaryFailed("Its alignment heads do not follow the speech.")


def check_segmentation(segmentation: Segmentation) -> None:
    """Checks that the model finds a voice in a sentence, and none in the silence before it."""
    sound = np.concatenate([_SILENCE, speech_samples("river")])
    speaks = segmentation.activity(sound[None]).speech[0] > 0.5
    in_silence, in_speech = np.split(speaks, [len(_SILENCE) // FRAME_SAMPLES])
    if in_silence.mean() > 0.2 or in_speech.mean() < 0.5:
        raise CanaryFailed("It does not tell speech from silence.")


def check_entity_finder(finder: EntityFinder) -> None:
    """Checks that the model finds a name and a place that many languages write alike."""
    found = finder.find(["Marie Curie lived in Paris."])
    if "Curie" not in "".join(found.names) or "Paris" not in "".join(found.places):
        raise CanaryFailed("It does not find a name and a place. It needs the labels PER and LOC.")


def check_embedding(embedding: Embedding) -> None:
    """Checks that the model puts a voice closer to itself than to a much deeper copy of it."""
    one, same = speech_samples("river"), speech_samples("garden")
    vectors = embedding.embed([one, same, deepened(same)])
    if not vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.05:
        raise CanaryFailed("It does not tell voices apart.")


def check_text_reader(reader: TextReader) -> None:
    """Checks that the model reads one line of large print."""
    picture, file = Image.new("RGB", (320, 64), "white"), io.BytesIO()
    ImageDraw.Draw(picture).text((16, 12), "River 2048", "black", font_size=32)
    picture.save(file, "JPEG")
    if "2048" not in "".join(reader.read(file.getvalue()).lines):
        raise CanaryFailed("It does not read large print.")
