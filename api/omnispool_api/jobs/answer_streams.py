"""Streaming a job's answer to a client as deltas, which always add up to one answer.

A worker may restart an answer, after the model repeats itself or in a later attempt. If the new
answer begins with what the client already has, the stream continues. Otherwise it starts over, with
a delta whose `first` is true.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from omnispool.openai.completions import choices_of
from omnispool.schemas.jobs import AnswerDelta
from omnispool.schemas.results import Choice, ChosenToken, Result
from omnispool.store.database import Database
from omnispool.store.jobs.drafts import DraftPlace, Piece, read_drafts
from omnispool_api.http.threads import from_database

CHOICES = TypeAdapter(list[Choice])

_Pieces = list[tuple[int, Piece]]


def render_choices(result_json: str) -> bytes:
    return CHOICES.dump_json(choices_of(Result.model_validate_json(result_json)))


@dataclass
class _Choice:
    draft: str = ""
    logprobs: list[ChosenToken] = field(default_factory=list)
    next_piece: tuple[str, int] | None = None
    sent: str | None = None
    sent_logprobs: int = 0

    def add(self, piece: Piece) -> None:
        if piece.number == 0:
            self.draft, self.logprobs = "", []
        elif (piece.draft, piece.number) != self.next_piece:
            # A piece was lost. The rest of the answer is sent from the job's final result.
            return
        self.draft, self.next_piece = self.draft + piece.text, (piece.draft, piece.number + 1)
        self.logprobs += piece.logprobs

    def next_delta(self, index: int, is_whole: bool) -> AnswerDelta | None:
        if not is_whole and (self.sent or "").startswith(self.draft):
            return None
        is_first = self.sent is None or not self.draft.startswith(self.sent)
        if is_first:
            self.sent, self.sent_logprobs = "", 0
        text, logprobs = self.draft[len(self.sent or "") :], self.logprobs[self.sent_logprobs :]
        self.sent, self.sent_logprobs = self.draft, self.sent_logprobs + len(logprobs)
        if not (is_first or text or logprobs):
            return None
        return AnswerDelta(choice=index, first=is_first, text=text, logprobs=logprobs or None)


class AnswerPosition:
    """Tracks a job's partial answers (drafts), and how much of each one client has been sent."""

    def __init__(self) -> None:
        self.last_row = 0
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    def after_pieces(self, pieces: _Pieces) -> list[AnswerDelta]:
        for row, piece in pieces:
            self.last_row = row
            self._choices[piece.choice].add(piece)
        return self._deltas(is_whole=False)

    def after_result(self, choices: Iterable[Choice]) -> list[AnswerDelta]:
        for index, choice in enumerate(choices):
            own = self._choices[index]
            own.draft, own.logprobs = choice.text, choice.logprobs or []
        return self._deltas(is_whole=True)

    def _deltas(self, is_whole: bool) -> list[AnswerDelta]:
        deltas = (choice.next_delta(index, is_whole) for index, choice in self._choices.items())
        return list(filter(None, deltas))


class DraftReader:
    """Reads drafts (answers still being generated) for all the streams of this API process.

    Only one query runs at a time. Reads that arrive meanwhile are combined into the next query.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._places: set[DraftPlace] = set()
        self._next_read: asyncio.Task[dict[DraftPlace, _Pieces]] | None = None
        self._reading = asyncio.Lock()

    async def read(self, place: DraftPlace) -> _Pieces:
        self._places.add(place)
        self._next_read = self._next_read or asyncio.create_task(self._read_in_turn())
        return (await asyncio.shield(self._next_read)).get(place, [])

    async def _read_in_turn(self) -> dict[DraftPlace, _Pieces]:
        async with self._reading:
            places, self._places, self._next_read = list(self._places), set(), None
            return await from_database(read_drafts, self._database, places)
