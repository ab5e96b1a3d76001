"""Finding people's names and places, with a model that labels each token."""

import re
from collections.abc import Iterator
from itertools import groupby

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer
from transformers.utils import logging

from omnispool_worker.helper_models.devices import DEVICE
from omnispool_worker.helper_models.messages import Entities

_LABELS = {"names": re.compile(r"(.-)?(PER|PERSON)"), "places": re.compile(r"(.-)?(LOC|GPE)")}
# The probability at which a word counts as a name or a place. It is below a half, since a missed
# name is worse than a word that is redacted needlessly.
_LIKELY_ENOUGH = 0.3
# A lower-case passage is also tried with every word capitalised. That try needs this higher
# probability, since capitals make the model see names where there are none.
_LIKELY_ENOUGH_IF_CAPITALISED = 0.9
_MOST_TOKENS = 512
_SMALL_LETTERS_ONLY = re.compile(r"[^A-Z]{80}|^[^A-Z]*$")


class EntityFinder:
    """Runs a token classifier whose labels are those of CoNLL or OntoNotes."""

    def __init__(self, folder: str) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        model = AutoModelForTokenClassification.from_pretrained(folder, dtype=torch.float32)
        self._model = model.to(DEVICE).eval()
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._columns = {
            kind: [index for index, name in model.config.id2label.items() if label.fullmatch(name)]
            for kind, label in _LABELS.items()
        }

    def find(self, passages: list[str]) -> Entities:
        """Returns each name and place as it is written."""
        found: dict[str, list[str]] = {kind: [] for kind in _LABELS}
        for passage in passages:
            variants = [(passage, _LIKELY_ENOUGH)]
            # These models rely on capitals, and a speech recognizer sometimes writes none.
            if _SMALL_LETTERS_ONLY.search(passage):
                capitalised = re.sub(r"(?<![\w'’])\w", lambda first: first[0].upper(), passage)
                variants.append((capitalised, _LIKELY_ENOUGH_IF_CAPITALISED))
            for text, enough in variants:
                for kind, mention in self._mentions(text, enough):
                    found[kind].append(mention)
        return Entities(**found)

    def _mentions(self, text: str, enough: float) -> Iterator[tuple[str, str]]:
        encoded = self._tokenizer(
            text, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt"
        )
        with torch.inference_mode():
            chances = self._model(**encoded.to(DEVICE)).logits[0].softmax(-1)
        words = sorted(set(encoded.word_ids()) - {None})
        # A word has the label of its first token, which is how these models are trained.
        of_words = chances[[encoded.word_to_tokens(word).start for word in words]]
        for kind, columns in self._columns.items():
            is_one = dict(
                zip(words, (of_words[:, columns].sum(-1) >= enough).tolist(), strict=True)
            )
            for is_mention, group in groupby(words, key=is_one.__getitem__):
                if is_mention:
                    ranges = [encoded.word_to_chars(word) for word in group]
                    yield kind, text[ranges[0].start : ranges[-1].end]
