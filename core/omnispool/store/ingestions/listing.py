"""Recording what a lister finds, page by page, so that another lister can resume after a crash."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from sqlalchemy import (
    Connection,
    Row,
    func,
    select,
    text,
    update,
)

from omnispool.datasets.column_types import ColumnTypes
from omnispool.errors import OmnispoolError
from omnispool.ingestions.skips import SkipCounter
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.store.database import Database, any_of, now
from omnispool.store.ingestions.earlier_models import (
    MODEL_COLUMNS,
    has_suitable_model,
    models_of_jobs,
)
from omnispool.store.ingestions.estimates import sums_of_done, sums_of_listed
from omnispool.store.ingestions.outputs import OutputClaim, claim_outputs, holders
from omnispool.store.ingestions.records import (
    change,
    failures_without,
    find,
    spec_of,
)
from omnispool.store.jobs.state_changes import error_columns
from omnispool.store.tables import IngestionRow, ItemRow, JobRow, LedgerRow

# Errors in listing a source are recorded under this key in the ingestion's `setbacks`.
LISTING = "list"

_KEPT_AFTER_A_PASS = {"prefix", "examples", "column_types", "unsampled_weight"}
_COLUMNS = {
    "identity": "uuid", "state": "text", "uri": "text", "name": "text", "line": "int",
    "version": "text", "fields": "text", "job_id": "text", "error_code": "text",
    "error_message": "text", "models": "text", "shard": "text", "columns": "text",
    "member": "text", "repeats": "uuid", "weight": "float8",
}  # fmt: skip
# Sending one array for each column is many times faster than parameters for each item.
_ARRAYS = ", ".join(f"CAST(:{name} AS {kind}[])" for name, kind in _COLUMNS.items())
_INSERT_ITEMS = text(f"""
    INSERT INTO ingestion_items (ingestion_id, {", ".join(_COLUMNS)})
    SELECT :ingestion_id, * FROM unnest({_ARRAYS})
    ON CONFLICT (ingestion_id, identity) DO NOTHING
    RETURNING identity
""")


# Resolves a clash between two items with the same `identity`, which must be unique in an ingestion.
# It is called with the new item and the earlier one, and must change the new item's `identity`.
DuplicateResolver = Callable[[Item, Item], None]


class Cursor(BaseModel):
    """Says where a listing has got to. The two counters hold skipped objects by cause."""

    prefix: str | None = None
    # The last S3 key that the listing reached. In a data set, that file has been read up to line
    # `after_line`, or to its end if `after_line` is 0.
    after_key: str = ""
    after_line: int = 0
    requests: int = 0  # read so far from an OpenAI batch file, to enforce MAX_REQUESTS
    manifest_version: str | None = None
    passed_over: Counter[str] = Counter()
    last_pass: Counter[str] = Counter()
    # For each cause of skipping objects, this holds one such object's name to show as an example.
    examples: dict[str, str] = {}
    is_complete: bool = False  # the source has been listed to its end, and is not watched
    # True if the request named no output formats, so they may be chosen to suit the manifest.
    may_choose_formats: bool = False
    # Files under `prefix` belong to the data set if their names have one of these endings.
    endings: tuple[str, ...] = ()
    has_rows: bool = False  # a data set's first rows have been read, and their columns checked
    column_types: ColumnTypes = {}
    # When only a sample of the source is ingested, this many of its items are stored so far.
    sampled: int = 0
    unsampled_weight: float = 0

    @property
    def skipped(self) -> SkipCounter:
        """Gives a `SkipCounter` that updates this cursor's `passed_over` and `examples`."""
        return SkipCounter(self.passed_over, self.examples)


@dataclass(frozen=True)
class Listing:
    """Represents one lister's lease on an ingestion."""

    spec: IngestionSpec
    lease: int
    cursor: Cursor


class ListingLost(Exception):
    """The ingestion was paused or cancelled, or another lister has it."""


def take_listing(
    database: Database, lease_seconds: float, except_owners: Collection[str] = ()
) -> Listing | None:
    """Leases the ingestion whose listing has been due the longest, if there is one."""
    due = (
        select(IngestionRow.id)
        .where(IngestionRow.status == "running", IngestionRow.listing_due_at <= now())
        .where(IngestionRow.owner.not_in(except_owners))
        .order_by(IngestionRow.listing_due_at)
        .limit(1)
        .with_for_update(skip_locked=True, key_share=True)
        .cte()
    )
    with database.transaction() as connection:
        row = connection.execute(
            update(IngestionRow)
            .where(IngestionRow.id == due.c.id)
            .values(listing_lease=IngestionRow.listing_lease + 1, listing_due_at=now(lease_seconds))
            .returning(IngestionRow)
        ).first()
    if row is None:
        return None
    return Listing(spec_of(row), row.listing_lease, Cursor.model_validate(row.listing))


def _still_ours(connection: Connection, listing: Listing) -> Row[Any]:
    row = find(connection, listing.spec.id, lock=True)
    if row.listing_lease != listing.lease or row.finished_at:
        raise ListingLost
    return row


def mark_done_already(connection: Connection, spec: IngestionSpec, items: list[Item]) -> None:
    """Marks as `reused` the items that an earlier ingestion did with the same settings."""
    for item, job_id in done_already(connection, spec, items):
        item.state, item.job_id, item.size = "reused", job_id, 0


def done_already(
    connection: Connection, spec: IngestionSpec, items: list[Item]
) -> list[tuple[Item, str]]:
    """Returns the items that the ledger shows as done, each with the id of the job that did it.

    An item does not count as done if one of its outputs has since passed to another owner.
    """
    candidates = [item for item in items if item.version and not item.error_code]
    earlier = _in_ledger(connection, candidates, spec.ledger_entry)
    earlier += _done_under_another_model(connection, spec, _without(candidates, earlier))
    held = holders(connection, [uri for item, _ in earlier for uri in spec.output_uris(item)])
    not_ours = {uri for uri, holder in held.items() if holder.owner != spec.owner}
    return [each for each in earlier if not_ours.isdisjoint(spec.output_uris(each[0]))]


def _in_ledger(
    connection: Connection, items: list[Item], entry_of: Callable[[Item], tuple[UUID, UUID]]
) -> list[tuple[Item, str]]:
    entries = [(item, *entry_of(item)) for item in items]
    if not entries:
        return []
    known = select(LedgerRow).where(
        LedgerRow.target == any_of([target for _, target, _ in entries])
    )
    done = {(row.target, row.fingerprint): row.job_id for row in connection.execute(known)}
    return [(item, done[target, mark]) for item, target, mark in entries if (target, mark) in done]


def _done_under_another_model(
    connection: Connection, spec: IngestionSpec, items: list[Item]
) -> list[tuple[Item, str]]:
    """Returns the items that an earlier job did with another model setting, and can be reused.

    The ledger of finished items holds only digests, which do not reveal the model. So each item's
    digest is computed and looked up for every model that it may have been recorded under.
    """
    if not items:
        return []
    is_named, found = spec.model_was_named is not False, []
    for model in [None] if is_named else models_of_jobs(connection):
        done = _in_ledger(connection, items, partial(spec.ledger_entry_under, model))
        if done:
            jobs = select(JobRow.id, *MODEL_COLUMNS).where(
                JobRow.id == func.any([job_id for _, job_id in done])
            )
            suitable = {
                job.id
                for job in connection.execute(jobs)
                if has_suitable_model(job, spec.request.job.model, is_named)
            }
            found += [(item, job_id) for item, job_id in done if job_id in suitable]
            items = _without(items, found)
    return found


def _without(items: list[Item], done: list[tuple[Item, str]]) -> list[Item]:
    left_out = {id(item) for item, _ in done}
    return [item for item in items if id(item) not in left_out]


def confirm_outputs(connection: Connection, spec: IngestionSpec, reused: list[Item]) -> None:
    """Records that the reused jobs' results are the newest ones for the items' output files.

    A source object may change from A to B and back to A, so that A's job is reused while B's job is
    still running. This record keeps B's job from overwriting the outputs.
    """
    if reused:
        as_of = connection.execute(select(now())).scalar_one()
        claims = [OutputClaim(uri, i.job_id, as_of) for i in reused for uri in spec.output_uris(i)]
        claim_outputs(connection, spec.owner, claims)


def save_page(
    database: Database,
    listing: Listing,
    items: list[Item],
    lease_seconds: float,
    resolve: DuplicateResolver | None = None,
) -> None:
    """Stores a page of items and the cursor after it in one transaction, and renews the lease."""
    with database.transaction() as connection:
        row = _still_ours(connection, listing)
        if row.status == "paused":
            raise ListingLost
        moved = add_items(connection, listing.spec, items, resolve)
        change(
            connection,
            row,
            moved,
            listing=listing.cursor.model_dump(),
            listing_due_at=now(lease_seconds),
            setbacks=failures_without(row, LISTING),
        )


def renew_lease(database: Database, listing: Listing, lease_seconds: float) -> None:
    with database.transaction() as connection:
        row = _still_ours(connection, listing)
        if row.status == "paused":
            raise ListingLost
        change(connection, row, listing_due_at=now(lease_seconds))


def list_as_a_dataset(database: Database, listing: Listing, formats: list[str]) -> None:
    """Changes the kind of an ingestion that has no item yet, and makes its listing due again."""
    with database.transaction() as connection:
        row = _still_ours(connection, listing)
        request, cursor = row.request | {"formats": formats}, listing.cursor.model_dump()
        change(
            connection, row, kind="dataset", request=request, listing=cursor, listing_due_at=now()
        )


def put_off(database: Database, listing: Listing, seconds: float) -> None:
    """Schedules the listing to continue from its last saved page in this many seconds."""
    with database.transaction() as connection:
        change(connection, _still_ours(connection, listing), listing_due_at=now(seconds))


def add_items(
    connection: Connection,
    spec: IngestionSpec,
    items: list[Item],
    resolve: DuplicateResolver | None = None,
) -> dict[str, float]:
    """Adds items to a locked ingestion in order, and returns the increments to its counts.

    Without `resolve`, an item is dropped if the ingestion already has one with the same `identity`,
    as happens when a watched source is listed again.
    """
    if not items:
        return {}
    if resolve:
        _resolve_duplicates(connection, spec, items, resolve)
    # If missing or changed outputs are to be restored, an item counts as done only after its
    # outputs have been checked. `start_items` marks it then.
    if not spec.restores_outputs:
        mark_done_already(connection, spec, items)
    arrays = {name: [getattr(item, name) for item in items] for name in _COLUMNS}
    fresh = set(connection.scalars(_INSERT_ITEMS, arrays | {"ingestion_id": spec.id}))
    added = list({item.identity: item for item in items if item.identity in fresh}.values())
    if spec.request.watch:
        confirm_outputs(connection, spec, [item for item in added if item.state == "reused"])
    sums = sums_of_listed(added) | sums_of_done(connection, added)
    return {**Counter(item.state for item in added), "bytes": sum(i.size for i in added), **sums}


def _resolve_duplicates(
    connection: Connection, spec: IngestionSpec, items: list[Item], resolve: DuplicateResolver
) -> None:
    holder_of: dict[UUID, Item] = {}
    # Repeat, since the identity that `resolve` gives an item may clash with another item's too.
    while items:
        stored = select(ItemRow.uri, ItemRow.identity, ItemRow.fields, ItemRow.columns).where(
            ItemRow.ingestion_id == spec.id,
            ItemRow.identity == any_of([item.identity for item in items]),
        )
        for row in connection.execute(stored):
            holder_of[row.identity] = Item(name="", **row._asdict())
        items = [item for item in items if holder_of.setdefault(item.identity, item) is not item]
        for item in items:
            resolve(item, holder_of[item.identity])


def finish_pass(
    database: Database,
    listing: Listing,
    again_in: float | None,
    error: OmnispoolError | None = None,
) -> None:
    """Ends one pass over the source. After an error the cursor stays, for a retry to go on from."""
    with database.transaction() as connection:
        row = _still_ours(connection, listing)
        values: dict[str, Any] = {"listing_due_at": None if again_in is None else now(again_in)}
        values["setbacks"] = failures_without(row, LISTING)
        if error is None:
            kept = listing.cursor.model_dump(include=_KEPT_AFTER_A_PASS)
            fresh = Cursor(**kept, last_pass=listing.cursor.passed_over)
            fresh.is_complete = again_in is None
            values["listing"] = fresh.model_dump()
        change(connection, row, **values, **error_columns(error))
