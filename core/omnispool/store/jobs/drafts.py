"""Drafts: the text of answers still being generated, passed in pieces from workers to streams.

A draft is only a preview, since the job's result holds the answer. So pieces are written for many
jobs at once, without waiting for the disk, and one that is lost only delays the stream.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from pydantic import BaseModel
from pydantic_core import to_json
from sqlalchemy import Connection, text

from omnispool.schemas.results import ChosenToken
from omnispool.store.database import Database
from omnispool.store.jobs.leases import Lease
from omnispool.store.jobs.notifications import JOB_DRAFTED_CHANNEL

# Stores new text of answers that are being streamed. A step whose row is locked is being deleted,
# so its text is dropped: waiting for the lock could deadlock with `succeed_together`.
_ADD = text(f"""
    WITH held AS (
        SELECT steps.job_id, steps.number, given.* FROM steps
        JOIN json_to_recordset(CAST(:given AS json)) AS given (
            step_id bigint, lease int, pieces json, prompt_tokens int, completion_tokens int
        ) ON steps.id = given.step_id AND steps.lease = given.lease
        WHERE status = 'running'
        FOR KEY SHARE OF steps SKIP LOCKED
    ), added AS (
        INSERT INTO answer_drafts (job_id, step, pieces, prompt_tokens, completion_tokens)
        SELECT job_id, number, pieces, prompt_tokens, completion_tokens FROM held
    )
    SELECT pg_notify('{JOB_DRAFTED_CHANNEL}', job_id), set_config('synchronous_commit', 'off', true)
    FROM held
""")
_READ = text("""
    SELECT wanted.number, id, pieces
    FROM unnest(CAST(:job_ids AS text[]), CAST(:ids AS bigint[]))
        WITH ORDINALITY AS wanted (job_id, after, number)
    JOIN answer_drafts ON answer_drafts.job_id = wanted.job_id COLLATE "C"
        AND step = 0 AND id > after
    ORDER BY id
""")
_COUNT = text("""
    INSERT INTO usage_entries
        (day, owner, model, jobs, media_seconds, prompt_tokens, completion_tokens)
    SELECT CAST(statement_timestamp() AT TIME ZONE 'UTC' AS date), owner, model, 0, 0,
        max(prompt_tokens), sum(completion_tokens)
    FROM answer_drafts JOIN jobs ON jobs.id = job_id WHERE job_id = ANY(:ids) GROUP BY jobs.id
""")


class Piece(BaseModel):
    """Text that was added to one of a job's answers."""

    choice: int
    # Identifies one try at generating the answer. Each new try has a different value.
    draft: str
    number: int  # this piece's position in its draft, from 0
    text: str
    logprobs: list[ChosenToken] = []


@dataclass
class Addition:
    """What an attempt has added to its drafts since they were last written."""

    pieces: list[Piece] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0


DraftPlace = tuple[str, int]  # a job's id, and the id of the last draft row that a stream read


def add_to_drafts(database: Database, additions: dict[Lease, Addition]) -> None:
    """Stores each addition whose lease is still held."""
    given = [
        {"step_id": lease.step_id, "lease": lease.number, **vars(addition)}
        for lease, addition in additions.items()
    ]
    with database.transaction() as connection:
        connection.execute(_ADD, {"given": to_json(given).decode()})


def read_drafts(
    database: Database, places: list[DraftPlace]
) -> dict[DraftPlace, list[tuple[int, Piece]]]:
    """Returns the pieces that follow each place, with the ids of their rows."""
    job_ids, ids = map(list, zip(*places, strict=True))
    with database.transaction() as connection:
        rows = connection.execute(_READ, {"job_ids": job_ids, "ids": ids}).all()
    found: defaultdict[DraftPlace, list[tuple[int, Piece]]] = defaultdict(list)
    for number, row_id, pieces in rows:
        found[places[number - 1]] += [(row_id, Piece.model_validate(each)) for each in pieces]
    return found


def count_drafts(connection: Connection, job_ids: Collection[str]) -> None:
    """Records as usage the drafts of jobs that get no result, since they may have been streamed."""
    connection.execute(_COUNT, {"ids": list(job_ids)})
