import math

import numpy as np
import pytest
from tokenizers import Tokenizer

from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.recognizer import Passage
from omnispool_worker.pipeline.transcription.tokens import words_of

WINDOW = Window(np.zeros((9, 512), "f4"), np.arange(9), np.ones(9, bool), np.ones(9, "f4"))


@pytest.mark.parametrize(
    "pieces", [[" The", " xylophonist", " left."], [" 鬱蒼", "森林"], [" မြန်မာ", "ကျောင်း"]]
)
@pytest.mark.parametrize("preamble", ["", "The content of this audio is:"])
def test_a_word_has_the_probability_of_its_own_tokens(pieces, preamble):
    tokenizer = Tokenizer.from_pretrained("openai/whisper-tiny")
    tokens = tokenizer.encode(preamble, add_special_tokens=False).ids
    logprobs, expected = [0] * len(tokens), [0.9, 0.2, 0.6][: len(pieces)]
    for piece, probability in zip(pieces, expected, strict=True):
        tokens += tokenizer.encode(piece, add_special_tokens=False).ids
        logprobs += [math.log(probability)] * (len(tokens) - len(logprobs))
    passage = Passage(WINDOW, "".join(pieces).strip(), tokens, logprobs)
    words = words_of(passage, tokenizer.decode)
    assert [(word.text.strip(), round(word.probability, 4)) for word in words] == [
        (piece.strip(), probability) for piece, probability in zip(pieces, expected, strict=True)
    ]
