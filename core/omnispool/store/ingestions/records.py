"""Making and reading ingestions."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, func, insert, select, true, update

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.ingestions.skips import SkipCounter, counts_by_reason
from omnispool.ingestions.spec import IngestionKind, IngestionSpec
from omnispool.openai.batches import BatchState
from omnispool.runtime.tracing import headers_of
from omnispool.schemas.ingestions import Ingestion, IngestionPage, IngestionRequest
from omnispool.schemas.keys import KeyRights
from omnispool.storage.uris import host_only
from omnispool.store.database import Database, now
from omnispool.store.ingestions.estimates import estimate_of
from omnispool.store.ingestions.outputs import OutputClaim, claim_outputs
from omnispool.store.jobs.queries import error_of, unfinished_of
from omnispool.store.jobs.submissions import Idempotency, reserve
from omnispool.store.keys import ApiKey, check_not_being_erased
from omnispool.store.paging import read_page
from omnispool.store.tables import IngestionRow, ItemRow, JobRow

MAX_UNFINISHED_FOR_AN_OWNER = 100
# An item whose job was erased has no address left, so it can never run again.
IS_NOT_BLANK = ItemRow.uri != ""
# An ingestion's `tally` has a key `warning:CODE` for each warning code. Its value is the number of
# items that succeeded with that warning.
WARNING_PREFIX = "warning:"
# Transcripts are scored against the text in this column, unless the request names another.
_REFERENCE = "reference"


class NoSuchIngestion(Refusal):
    """Means that an ingestion does not exist, has been erased, or belongs to another owner."""

    def __init__(self, ingestion_id: str) -> None:
        message = f"There is no ingestion {ingestion_id[:100]!r} that this key can see."
        super().__init__(Code.NOT_FOUND, message)


def visible(visible_owner: str | None) -> ColumnElement[bool]:
    """Returns the condition for the ingestions that the caller may see."""
    return and_(
        ~IngestionRow.expired,
        true() if visible_owner is None else IngestionRow.owner == visible_owner,
    )


def spec_of(row: Row[Any]) -> IngestionSpec:
    return IngestionSpec(
        row.id,
        row.owner,
        IngestionRequest.model_validate(row.request),
        row.kind,
        row.shares_output,
        KeyRights.model_validate(row.rights or {}),
        BatchState.model_validate(row.batch) if row.batch else None,
        row.trace,
        row.has_events,
        frozenset(row.setbacks),
        row.model_was_named,
    )


def find(
    connection: Connection,
    ingestion_id: str,
    visible_owner: str | None = None,
    *,
    lock: bool = False,
) -> Row[Any]:
    """Returns an ingestion's row, or refuses if the caller cannot see it."""
    query = select(IngestionRow).where(IngestionRow.id == ingestion_id, visible(visible_owner))
    # This is FOR NO KEY UPDATE. FOR UPDATE would block inserting rows that refer to the ingestion.
    row = connection.execute(query.with_for_update(key_share=True) if lock else query).first()
    if row is None:
        raise NoSuchIngestion(ingestion_id)
    return row


def change(
    connection: Connection,
    locked: Row[Any],
    moved: Mapping[str, float] | None = None,
    /,
    **values: Any,
) -> None:
    """Updates a locked ingestion, adding `moved` to its tally."""
    if moved:
        sums = {name: locked.tally.get(name, 0) + amount for name, amount in moved.items()}
        values["tally"] = locked.tally | sums
    if values:
        connection.execute(update(IngestionRow).where(IngestionRow.id == locked.id).values(values))


def create_ingestion(
    database: Database,
    request: IngestionRequest,
    key: ApiKey,
    idempotency: Idempotency | None,
    batch: BatchState | None = None,
    model_was_named: bool | None = None,
    formats_were_named: bool = True,
) -> Ingestion:
    """Records a new ingestion. A repeated request gets the earlier one."""
    ingestion_id, rights = new_id("ing"), key.rights.model_dump(exclude_none=True)
    name, request = request.name, request.model_copy(update={"name": None})
    kind: IngestionKind = "batch" if batch else "manifest" if request.manifest else "prefix"
    with database.transaction() as connection:
        check_not_being_erased(connection, key.owner)
        earlier = reserve(connection, key.owner, idempotency, ingestion_id) if idempotency else None
        if earlier:
            return describe(connection, find(connection, earlier))
        check_room_for_another(connection, key.owner, key)
        connection.execute(
            insert(IngestionRow).values(
                id=ingestion_id,
                owner=key.owner,
                kind=kind,
                name=name,
                request=request.model_dump(mode="json", exclude_defaults=True),
                model_was_named=model_was_named,
                key_id=key.id,
                rights=rights or None,
                batch=batch.model_dump(mode="json") if batch else None,
                trace=headers_of(),
                listing={} if formats_were_named else {"may_choose_formats": True},
                listing_due_at=now(),
                tally={},
                summary_due=False,
                shares_output=not _claim_summary(
                    connection, IngestionSpec(ingestion_id, key.owner, request, kind)
                ),
            )
        )
        return describe(connection, find(connection, ingestion_id))


def check_room_for_another(connection: Connection, owner: str, key: ApiKey) -> None:
    """Refuses one more unfinished ingestion, unless the key has no limit on its backlog."""
    unfinished = select(func.count()).where(
        IngestionRow.owner == owner, IngestionRow.finished_at.is_(None)
    )
    if key.max_backlog != 0 and (connection.scalar(unfinished) or 0) >= MAX_UNFINISHED_FOR_AN_OWNER:
        message = f"An owner may have {MAX_UNFINISHED_FOR_AN_OWNER} unfinished ingestions."
        raise Refusal(Code.BACKLOG_FULL, message, retry_after=60)


def rename_summary(database: Database, ingestion_id: str) -> None:
    """Adds the owner's tag to the summary's name, because a user's file has the usual name."""
    with database.transaction() as connection:
        change(connection, find(connection, ingestion_id, lock=True), shares_output=True)


def _claim_summary(connection: Connection, spec: IngestionSpec) -> bool:
    """Reserves the URI of the ingestion's summary file. Returns False if another owner has it."""
    claims = [OutputClaim(spec.summary_uri)] if spec.summary_uri else []
    holders = claim_outputs(connection, spec.owner, claims).values()
    return all(holder.owner == spec.owner for holder in holders)


def shown_failure(row: Row[Any]) -> dict[str, Any] | None:
    """Returns the failure to show as an unfinished ingestion's `setback`, if a stage is failing."""
    return None if row.finished_at else next(iter(row.setbacks.values()), None)


def failures_without(row: Row[Any], stage: str) -> dict[str, Any]:
    """Returns the value of an ingestion's `setbacks` column without this stage's failure."""
    return {name: setback for name, setback in row.setbacks.items() if name != stage}


def describe(connection: Connection, row: Row[Any]) -> Ingestion:
    """Returns an ingestion's row as the API shows it."""
    spec, tally = spec_of(row), Counter(row.tally)
    running = 0
    if tally["active"]:
        of_this = (unfinished_of(row.id), JobRow.status == "running")
        running = min(
            tally["active"], connection.execute(select(func.count()).where(*of_this)).scalar_one()
        )
    waiting = tally["pending"] + tally["active"] - running
    stopped = row.status == "cancelled"
    # A watch skips the same objects on every pass, so take the larger count of the current and the
    # last pass instead of their sum.
    passed_over = Counter(row.listing.get("passed_over")) | Counter(row.listing.get("last_pass"))
    skipped = +(passed_over + Counter(done_already=tally["reused"], repeated_row=tally["repeated"]))
    skips = SkipCounter(skipped, row.listing.get("examples", {})).explained(spec.request)
    counts = {
        "queued": 0 if stopped else waiting,
        "running": running,
        "succeeded": tally["succeeded"],
        "failed": tally["failed"] + tally["invalid"],
        "cancelled": tally["cancelled"] + (waiting if stopped else 0),
    }
    shown: dict[str, Any] = spec.request.model_dump() | {"job": dict(spec.shared_fields)}
    for fields in (shown, shown["job"]):
        if fields.get("webhook_url"):
            fields["webhook_url"] = host_only(fields["webhook_url"])
    if _REFERENCE in row.listing.get("column_types", {}) and spec.request.job.task != "ask":
        shown["columns"] = {"reference": _REFERENCE} | (shown["columns"] or {})
    for name in ("id", "owner", "name", "status", "created_at", "finished_at"):
        shown[name] = getattr(row, name)
    shown |= {
        "listing": row.listing_due_at is not None and row.finished_at is None,
        "counts": counts | {"skipped": skipped.total()},
        "skipped_because": counts_by_reason(skips),
        "skips": skips,
        "warnings": {
            name.removeprefix(WARNING_PREFIX): tally[name]
            for name in sorted(tally)
            if name.startswith(WARNING_PREFIX)
        },
        "chosen": {"objects": sum(counts.values()) + tally["planned"], "bytes": tally["bytes"]},
        "estimate": estimate_of(row),
        **(row.conclusions or {}),
        "summary": spec.summary_uri,
        "answers": None if row.status in ("cancelled", "failed") else spec.answers_uri,
        "error": error_of(row),
        "setback": shown_failure(row),
        "paused_because": row.paused_because if row.status == "paused" else None,
    }
    return Ingestion.model_validate(shown)


def get_ingestion(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Returns one ingestion, or refuses if the caller cannot see it."""
    with database.transaction() as connection:
        return describe(connection, find(connection, ingestion_id, visible_owner))


def list_ingestions(
    database: Database, visible_owner: str | None, limit: int, after: str
) -> IngestionPage:
    """Returns one page of ingestions, newest first."""
    query = select(IngestionRow).where(
        visible(visible_owner), IngestionRow.id < after if after else true()
    )
    with database.transaction() as connection:
        newest_first, described = (
            query.order_by(IngestionRow.id.desc()),
            partial(describe, connection),
        )
        return IngestionPage(
            **read_page(connection, newest_first, IngestionRow.id, limit, described)
        )


def completed_under(database: Database, spec: IngestionSpec, limit: int) -> list[Ingestion]:
    """Returns the owner's latest completed ingestions that have questions and `spec`'s output."""
    query = select(IngestionRow).where(
        visible(spec.owner),
        IngestionRow.status == "completed",
        IngestionRow.request["output"].as_string() == spec.request.output,
        IngestionRow.request["job"]["questions"].is_not(None),
    )
    with database.transaction() as connection:
        rows = connection.execute(query.order_by(IngestionRow.finished_at.desc()).limit(limit))
        return [describe(connection, row) for row in rows.all()]
