"""Storing the vectors that an embedding step makes."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from uuid import UUID

from sqlalchemy import select, text

from omnispool.embeddings.passages import Passage
from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.store.database import Database
from omnispool.store.jobs.leases import Lease
from omnispool.store.jobs.state_changes import lock_if_held
from omnispool.store.tables import JobRow

# Embedding a job again replaces its vectors a range at a time, so that the job stays searchable.
_DELETE = text("""
    DELETE FROM vectors WHERE job_id = :job_id AND model = :model
        AND number >= :first AND (number < :after OR :is_last)
""")
_INSERT = text("""
    INSERT INTO vectors VALUES (
        :job_id, :model, :number, :space, :kind, :start, :end, :shot,
        CAST(:embedding AS halfvec), :text
    )
""")


def store_vectors(
    database: Database,
    lease: Lease,
    job_id: str,
    version: int,
    model: str,
    space: UUID,
    first: int,
    embedded: Sequence[tuple[Passage, list[float]]],
    is_last: bool,
) -> None:
    """Stores a job's vectors from number `first` on, unless the step's lease is lost.

    `job_id` is the job whose transcript is embedded. It differs from the lease's job when a new job
    embeds the result of an earlier one.
    """
    key = {"job_id": job_id, "model": model}
    rows = [
        key | asdict(passage) | {"number": n, "space": space, "embedding": json.dumps(vector)}
        for n, (passage, vector) in enumerate(embedded, first)
    ]
    with database.transaction() as connection:
        # Lock the transcript's job before the lease's job, as erasure does, to avoid a deadlock.
        job = select(JobRow.result_version).filter_by(id=job_id).with_for_update(key_share=True)
        if (latest := connection.scalar(job)) is None:
            raise PermanentFault(Code.NOT_FOUND, f"{job_id} was erased while it was embedded.")
        if latest > version:
            raise TransientFault(Code.INPUT_CHANGED, "The transcript has just been corrected.")
        if lock_if_held(connection, lease):
            numbers = {"first": first, "after": first + len(rows), "is_last": is_last}
            connection.execute(_DELETE, key | numbers)
            if rows:
                connection.execute(_INSERT, rows)
