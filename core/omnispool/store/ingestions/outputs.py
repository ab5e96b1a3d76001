"""The record of who owns each output object, and of which job's result belongs in it."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, case, delete, func, or_, select
from sqlalchemy.dialects.postgresql import insert

from omnispool.schemas.requests import SubtitleOptions
from omnispool.store import keys
from omnispool.store.database import Database, any_of, now
from omnispool.store.tables import IngestionRow, ItemRow, JobRow, OutputRow

# An output file is claimed in Postgres before it is written to S3. If the file is missing this long
# after the claim, it is taken to have been deleted, and not to be still on its way.
_WRITTEN_WITHIN_SECONDS = 600
_WRITERS_COMPARED = 20
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class OutputClaim:
    """Represents an owner's request to write an object: a summary, or a job's result."""

    uri: str
    job_id: str | None = None
    source_as_of: datetime | None = None


@dataclass(frozen=True)
class Holder:
    owner: str
    job_id: str | None
    is_settled: bool  # the claim is so old that its write cannot still be under way


@dataclass(frozen=True)
class Writer:
    """Describes a job that may have written an output, with what is needed to render it again."""

    id: str
    source: str
    metadata: dict[str, Any]
    layouts: list[SubtitleOptions]


def output_digest(uri: str) -> UUID:
    """Returns the hash under which an output's address is recorded."""
    # Collapse slashes, since some stores treat `a//b` as `a/b`. Migration 0002 computes the same
    # digest in SQL, so the two must agree.
    return UUID(bytes=hashlib.sha256(re.sub("/+", "/", uri).encode()).digest()[:16])


_IS_SETTLED = OutputRow.claimed_at < now(-_WRITTEN_WITHIN_SECONDS)


def holders(connection: Connection, uris: Collection[str]) -> dict[str, Holder]:
    if not uris:
        return {}
    digests = {uri: output_digest(uri) for uri in uris}
    query = select(OutputRow.digest, OutputRow.owner, OutputRow.job_id, _IS_SETTLED)
    rows = connection.execute(query.where(OutputRow.digest == any_of(digests.values())))
    found = {digest: Holder(owner, job_id, settled) for digest, owner, job_id, settled in rows}
    return {uri: found[digest] for uri, digest in digests.items() if digest in found}


def claim_outputs(
    connection: Connection, owner: str, claims: Collection[OutputClaim]
) -> dict[str, Holder]:
    """Claims the outputs for an owner, and returns who holds each of them afterwards.

    An output that has an owner never changes owner here. Among that owner's jobs, it goes to the
    one that read the source last.
    """
    oldest_first = sorted(claims, key=lambda c: c.source_as_of.timestamp() if c.source_as_of else 0)
    newest = {output_digest(claim.uri): claim for claim in oldest_first}
    if not newest:
        return {}
    upsert = insert(OutputRow)
    ours = upsert.excluded
    is_newer = or_(OutputRow.source_as_of.is_(None), ours.source_as_of >= OutputRow.source_as_of)
    connection.execute(
        upsert.on_conflict_do_update(
            index_elements=["digest"],
            set_={
                "job_id": case((is_newer, ours.job_id), else_=OutputRow.job_id),
                "source_as_of": func.greatest(ours.source_as_of, OutputRow.source_as_of),
                "claimed_at": now(),
            },
            where=OutputRow.owner == ours.owner,
        ),
        [
            {"digest": digest, "owner": owner, "job_id": c.job_id, "source_as_of": c.source_as_of}
            for digest, c in sorted(newest.items())  # a fixed order of locking prevents deadlocks
        ],
    )
    return holders(connection, [claim.uri for claim in claims])


def holding_corrections(database: Database, job_of: dict[str, str | None]) -> list[str]:
    """Returns the URIs of the outputs in which a user's correction would be lost by overwriting.

    `job_of` maps each output's URI to the job whose result would overwrite it.
    """
    with database.transaction() as connection:
        held = holders(connection, job_of)
        ids = {*job_of.values(), *(holder.job_id for holder in held.values())}
        corrected = select(JobRow.id, JobRow.corrected_at).where(JobRow.corrected_at.is_not(None))
        rows = connection.execute(corrected.where(JobRow.id.in_(ids))) if held else ()
        times: dict[str | None, datetime] = {job_id: time or _NEVER for job_id, time in rows}
    return [
        uri
        for uri, holder in held.items()
        if times.get(job_of[uri], _NEVER) < times.get(holder.job_id, _NEVER)
    ]


def release_output(database: Database, uri: str) -> bool:
    """Forgets the owner of a deleted output, unless it was just claimed. Returns True if it did."""
    unclaimed = delete(OutputRow).where(OutputRow.digest == output_digest(uri), _IS_SETTLED)
    with database.transaction() as connection:
        return connection.execute(unclaimed).rowcount > 0


def possible_writers(database: Database, owner: str, uri: str, source: str) -> list[Writer]:
    """Returns the owner's latest jobs for this source, and the job that holds this output."""
    of_source = select(JobRow.id).where(JobRow.uri_digests.contains([keys.digest(source)]))
    holder = select(OutputRow.job_id).filter_by(digest=output_digest(uri))
    with database.transaction() as connection:
        jobs = connection.execute(
            select(JobRow.id, JobRow.spec["inputs"][0]["uri"].as_string(), JobRow.labels)
            .where(JobRow.id == func.any(list(connection.scalars(of_source.union(holder)))))
            .filter_by(owner=owner, status="succeeded")
            .order_by(JobRow.id.desc())
            .limit(_WRITERS_COMPARED)
        ).all()
        layouts: dict[str, set[str]] = {job.id: {"{}"} for job in jobs}
        for job_id, layout in connection.execute(
            select(ItemRow.job_id, IngestionRow.request["subtitles"].as_string())
            .join(IngestionRow)
            .where(ItemRow.job_id.in_(layouts))
            .distinct()
        ):
            layouts[job_id or ""].add(layout or "{}")
    return [
        Writer(
            job_id,
            its_source,
            metadata,
            list(map(SubtitleOptions.model_validate_json, layouts[job_id])),
        )
        for job_id, its_source, metadata in jobs
    ]
