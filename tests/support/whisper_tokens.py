"""Whisper's real vocabulary, without transformers, and its grammar for one request."""

from types import SimpleNamespace

import numpy as np
from tokenizers import Tokenizer

from omnispool_worker.engine.whisper_tokens import DECODING_STATE


def whisper_vocabulary(added=()):
    real = Tokenizer.from_pretrained("openai/whisper-tiny")
    real.add_tokens(list(added))
    return SimpleNamespace(
        encode=lambda text, **_: real.encode(text, add_special_tokens=False).ids,
        decode=lambda ids, skip_special_tokens=False: real.decode(ids, skip_special_tokens),
        convert_ids_to_tokens=lambda ids: list(map(real.id_to_token, ids)),
        convert_tokens_to_ids=lambda names: list(map(real.token_to_id, names)),
    )


def allowed_after(tokens, output, **options):
    state = np.zeros(1, DECODING_STATE)
    for name, value in ({"task": tokens.transcribe, "timed": True} | options).items():
        state[name] = value
    for token in output:
        tokens.advance(state, np.array([0]), np.array([token]))
    return tokens.allowed_next(state)[0].tolist()
