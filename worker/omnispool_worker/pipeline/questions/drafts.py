"""Passing an answer on to streams while the engine is making it."""

from collections.abc import Callable
from dataclasses import replace
from uuid import uuid4

from omnispool.store.jobs.drafts import Addition, Piece
from omnispool_worker.engine.interface import Completion
from omnispool_worker.pipeline.questions.choices import ChoiceReader


class Draft:
    """Streams the text of one choice as it is generated. Each retry gets a new draft."""

    def __init__(self, choice: int, reader: ChoiceReader, add: Callable[[Addition], None]) -> None:
        self.text = ""
        self._choice, self._reader, self._add = choice, reader, add
        self._output = Completion([], "", "unfinished", 0)
        self._name, self._pieces = uuid4().hex[:8], 0

    def extend(self, delta: Completion) -> None:
        self._output.token_ids.extend(delta.token_ids)
        self._output = replace(self._output, text=self._output.text + delta.text)
        known = self._reader.draft_of(self._output)
        # Streamed text cannot be taken back. If the answer no longer starts with the text already
        # sent, send no more of it: the job's result delivers the rest.
        added = known[len(self.text) :] if known.startswith(self.text) else ""
        logprobs, pieces = self._reader.tokens_of(delta), []
        if added or logprobs:
            pieces = [
                Piece(
                    choice=self._choice,
                    draft=self._name,
                    number=self._pieces,
                    text=added,
                    logprobs=logprobs,
                )
            ]
            self.text, self._pieces = self.text + added, self._pieces + 1
        self._add(Addition(pieces, delta.prompt_tokens, len(delta.token_ids)))
