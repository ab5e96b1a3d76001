"""Giving an ingestion's items their jobs, a few at a time, and recording how the jobs ended."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Connection,
    Row,
    and_,
    bindparam,
    exists,
    func,
    literal_column,
    or_,
    select,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, OmnispoolError, PermanentFault
from omnispool.ids import new_id
from omnispool.ingestions.spec import IngestionSpec, Item, ItemState, digest_of
from omnispool.runtime.tracing import TraceHeaders, new_trace
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.requests import JobSpec
from omnispool.storage.uris import upload_prefix
from omnispool.store.database import Database
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.ingestions import controls
from omnispool.store.ingestions.estimates import change_of_rate, sums_of_done
from omnispool.store.ingestions.listing import confirm_outputs, mark_done_already
from omnispool.store.ingestions.records import (
    WARNING_PREFIX,
    change,
    describe,
    find,
    spec_of,
)
from omnispool.store.ingestions.reuse import (
    HAS_FAILED_ANSWER,
    StoredTranscript,
    start_from_transcript,
    still_stored,
)
from omnispool.store.jobs import transitions
from omnispool.store.jobs.queries import unfinished_of
from omnispool.store.jobs.results import STORED_BYTES, count_in_a_batch
from omnispool.store.jobs.state_changes import error_columns
from omnispool.store.jobs.submissions import insert_jobs
from omnispool.store.tables import MAIN_STEP, IngestionRow, ItemRow, JobRow, LedgerRow, StepRow

_MEMBERS_A_PAGE = 128
_ITEM_COLUMNS = [getattr(ItemRow, f.name) for f in fields(Item) if hasattr(ItemRow, f.name)]
# The distinct `models` of an ingestion's pending items, found with one index lookup each. DISTINCT
# would read every pending item.
_MODEL_GROUPS = text("""
    WITH RECURSIVE found (models) AS (
        SELECT min(models) FROM ingestion_items WHERE ingestion_id = :id AND state = 'pending'
        UNION ALL
        SELECT (
            SELECT min(models) FROM ingestion_items
            WHERE ingestion_id = :id AND state = 'pending' AND models > found.models
        ) FROM found WHERE models IS NOT NULL
    )
    SELECT models FROM found WHERE models IS NOT NULL
""")
# Postgres extracts the warning codes, so that no transcript is sent to Python or parsed there.
_WARNING_CODES = text("""
    SELECT id, array_agg(DISTINCT code #>> '{}') AS codes
    FROM jobs,
        json_to_record(result) AS parts (warnings jsonb, answers jsonb),
        jsonb_path_query(
            jsonb_build_array(warnings, jsonb_path_query_array(answers, '$.*.warnings[*]')),
            '$[*][*].code'
        ) AS code
    WHERE id = ANY(:job_ids)
    GROUP BY id
""")


@dataclass
class JobPlan:
    """Holds what a source has prepared for starting some items. Everything is keyed by item id."""

    job_specs: dict[int, JobSpec] = field(default_factory=dict)
    # An item with a stored transcript starts from it, and is not transcribed again.
    transcripts: dict[int, StoredTranscript] = field(default_factory=dict)
    # Job ids that are chosen in advance, since a job's uploads may already be stored under its id.
    # If one of these items has a failed job, the new job replaces it: a retry might find the failed
    # job's media gone.
    job_ids: dict[int, str] = field(default_factory=dict)
    # These items may have been done by an earlier ingestion. That could not be checked when they
    # were listed, so it is checked as they start.
    may_be_done: Collection[int] = ()


@dataclass
class EndedItem:
    """Holds an item whose job has ended or been erased. `item` already has its new state."""

    item: Item
    run: int | None
    started_at: datetime | None
    # True if one of the job's questions failed. The object's next ingestion then asks it again.
    has_failed_answer: bool = False
    warning_codes: Collection[str] = ()  # from the job's result and answers, without repeats
    # True if the item's output files hold the result of another job, which read the source later.
    superseded: bool = False


def fail_item(item: Item, error: OmnispoolError, state: ItemState = "failed") -> Item:
    """Marks an item with an error, in memory, and returns it."""
    item.state = state
    item.error_code, item.error_message = error_columns(error).values()
    return item


def ingestions_with_work(database: Database) -> list[tuple[IngestionSpec, str]]:
    """Returns each ingestion that is unfinished or has a summary due, with its status."""
    busy = or_(IngestionRow.status.in_(("running", "paused")), IngestionRow.summary_due)
    with database.transaction() as connection:
        rows = connection.execute(select(IngestionRow).where(busy)).all()
    return [(spec_of(row), row.status) for row in rows]


def _in_state(spec: IngestionSpec, state: ItemState) -> Any:
    # The state is a literal, so that a prepared statement can still use a partial index.
    has_state = ItemRow.state == literal_column(f"'{state}'")
    query = select(*_ITEM_COLUMNS).where(ItemRow.ingestion_id == spec.id, has_state)
    return query.order_by(ItemRow.id)


def pending_members(database: Database, spec: IngestionSpec, first_id: int) -> Iterator[Item]:
    """Yields the pending items from `first_id` on, without their bulky `fields` and `columns`."""
    light = [column for column in _ITEM_COLUMNS if column.key not in ("fields", "columns")]
    query = _in_state(spec, "pending").with_only_columns(*light).limit(_MEMBERS_A_PAGE)
    while True:
        with database.transaction() as connection:
            rows = connection.execute(query.where(ItemRow.id >= first_id)).all()
        if not rows:
            return
        yield from (Item(**row._asdict()) for row in rows)
        first_id = rows[-1].id + 1


def next_items(
    database: Database, spec: IngestionSpec, depth_for: Callable[[str], int], most_waiting: int
) -> list[Item]:
    """Returns enough pending items to bring the ingestion's queued jobs up to `depth_for(model)`.

    Items are grouped by the models they need, so a model with no worker holds up only its own
    group. A group also gets no more items while about `most_waiting` of its jobs are waiting for
    their child steps.
    """
    has_main_step = exists().where(StepRow.job_id == JobRow.id, StepRow.number == MAIN_STEP)
    counts = (
        select(ItemRow.models, func.count().filter(JobRow.status == "queued"))
        .add_columns(func.count().filter(~has_main_step))
        .join(ItemRow, and_(ItemRow.job_id == JobRow.id, ItemRow.ingestion_id == spec.id))
        .where(unfinished_of(spec.id))
        .group_by(ItemRow.models)
    )
    items = []
    with database.transaction() as connection:
        started = {
            models: (queued, waiting) for models, queued, waiting in connection.execute(counts)
        }
        groups = connection.scalars(_MODEL_GROUPS, {"id": spec.id}).all()
        for models in groups or [None]:
            queued, waiting = started.get(models, (0, 0))
            model = models.partition(",")[0] if models else spec.request.job.model or ""
            room = max(0, min(depth_for(model) - queued, most_waiting - waiting))
            group = _in_state(spec, "pending").where(ItemRow.models == models)
            items += [Item(*row) for row in connection.execute(group.limit(room))]
    return sorted(items, key=lambda item: item.id)


def start_items(database: Database, spec: IngestionSpec, items: list[Item], plan: JobPlan) -> None:
    """Creates, retries or reuses a job for each item. The caller must then wake workers."""
    job_specs, job_ids = plan.job_specs, plan.job_ids
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        items = _still(connection, spec, "pending", items) if row.status == "running" else []
        mark_done_already(connection, spec, [item for item in items if item.id in plan.may_be_done])
        if spec.request.watch:
            confirm_outputs(connection, spec, [item for item in items if item.state == "reused"])
        due = [item for item in items if item.state == "pending"]
        earlier = select(JobRow.id, JobRow.status).where(
            JobRow.id.in_([i.job_id for i in due if i.job_id])
        )
        statuses = {job.id: job.status for job in connection.execute(earlier)}
        stored = still_stored(connection, plan.transcripts)
        fresh, copies = {}, {}
        for item in due:
            item.state = "planned" if spec.request.dry_run else "active"
            must_rerun = statuses.get(item.job_id) in ("failed", "cancelled")
            if item.job_id and item.job_id in statuses and not (must_rerun and item.id in job_ids):
                if must_rerun:
                    transitions.start_new_run(connection, item.job_id, None)
                # Do not add the item's bytes to the ingestion's total a second time.
                item.size = 0
            elif item.id in stored and stored[item.id].does_all_of(job_specs[item.id]):
                # An earlier job has the whole result, so only the output files need writing.
                item.job_id = stored[item.id].job_id
                confirm_outputs(connection, spec, [item])
            elif not spec.request.dry_run:
                replaced, item.job_id = item.job_id, job_ids.get(item.id) or new_id("job")
                if replaced and replaced in statuses:
                    _retire(connection, replaced, item.job_id)
                fresh[item.job_id] = job_specs[item.id]
                if item.id in stored:
                    copies[item.job_id] = stored[item.id]

        def trace_of(job_id: str) -> TraceHeaders | None:
            return new_trace("ingest", spec.trace, job_id=job_id, ingestion_id=spec.id)

        for job in insert_jobs(connection, fresh, trace_of, owner=spec.owner, ingestion_id=spec.id):
            if job.id in copies:
                start_from_transcript(connection, job, fresh[job.id], copies[job.id])
        _save(connection, row, "pending", items)


def _retire(connection: Connection, failed_job_id: str, new_job_id: str) -> None:
    """Drops the media of an item's failed job, since the item's new job has its own."""
    retired = {"erased_with": new_job_id, "holds_uploads": False}
    connection.execute(update(JobRow).filter_by(id=failed_job_id).values(retired))
    add_cleanups(connection, [upload_prefix(failed_job_id)])


def ended_items(
    database: Database, spec: IngestionSpec, limit: int
) -> tuple[list[EndedItem], bool]:
    """Returns items whose jobs have ended, and whether more may be waiting.

    Fewer than `limit` items are returned if their results are large.
    """
    query = (
        _in_state(spec, "active")
        .add_columns(
            JobRow.status,
            JobRow.error_code,
            JobRow.error_message,
            JobRow.run,
            JobRow.started_at,
            HAS_FAILED_ANSWER,
            STORED_BYTES,
        )
        .outerjoin(JobRow, JobRow.id == ItemRow.job_id)
        .where(or_(JobRow.id.is_(None), JobRow.finished_at.is_not(None)))
        .limit(limit)
    )
    with database.transaction() as connection:
        rows = connection.execute(query).all()
        count = count_in_a_batch([row[-1] for row in rows])
        warning_codes = _warning_codes(connection, rows[:count])
    ended = []
    for *columns, status, code, message, run, started_at, has_failed_answer, _ in rows[:count]:
        item = Item(*columns)
        item.state, item.error_code, item.error_message = status, code, message
        if status is None:
            erased = PermanentFault(Code.JOB_ERASED, "Its job was deleted before it was taken in.")
            fail_item(item, erased, "cancelled")
        codes = warning_codes.get(item.job_id, ())
        ended.append(EndedItem(item, run, started_at, has_failed_answer, codes))
    return ended, len(rows) == limit or count < len(rows)


def _warning_codes(connection: Connection, ended: Iterable[Any]) -> dict[str | None, list[str]]:
    job_ids = [row.job_id for row in ended if row.status == "succeeded"]
    found = connection.execute(_WARNING_CODES, {"job_ids": job_ids}).all() if job_ids else []
    return {job.id: job.codes for job in found}


def settle_items(database: Database, spec: IngestionSpec, ended: list[EndedItem]) -> None:
    """Records how these items ended, and enters those that succeeded in the ledger."""
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        # A job may have been retried or erased since it was read.
        jobs = select(JobRow.id, JobRow.run).where(JobRow.id.in_([e.item.job_id for e in ended]))
        runs = {
            job.id: job.run
            for job in connection.execute(jobs.with_for_update(read=True, key_share=True))
        }
        unchanged = [e.item for e in ended if runs.get(e.item.job_id or "") == e.run]
        items = _still(connection, spec, "active", unchanged)
        superseded = {e.item.id for e in ended if e.superseded}
        # The ledger records finished items, so that later ingestions skip them. An item with a
        # failed answer must run again, so give it a fingerprint that matches nothing. Leaving it
        # out would keep any older entry in force.
        unfinished = {e.item.id: digest_of(None) for e in ended if e.has_failed_answer}
        entries = {
            target: {
                "target": target,
                "fingerprint": unfinished.get(item.id, fingerprint),
                "job_id": item.job_id,
            }
            for item in items
            if item.state == "succeeded" and item.id not in superseded and spec.kind != "batch"
            for target, fingerprint in [spec.ledger_entry(item)]
        }
        if entries:
            upsert = insert(LedgerRow).values([entries[target] for target in sorted(entries)])
            latest = {name: upsert.excluded[name] for name in ("fingerprint", "job_id")}
            connection.execute(upsert.on_conflict_do_update(index_elements=["target"], set_=latest))
        succeeded = {item.id for item in items if item.state == "succeeded"}
        warnings = [code for e in ended if e.item.id in succeeded for code in e.warning_codes]
        sums: dict[str, float] = {**Counter(WARNING_PREFIX + code for code in warnings)}
        if starts := [e.started_at for e in ended if e.started_at]:
            sums |= change_of_rate(connection, row.tally, items, min(starts))
        _save(connection, row, "active", items, sums)


def _still(
    connection: Connection, spec: IngestionSpec, state: ItemState, items: list[Item]
) -> list[Item]:
    """Returns the items that are still in `state`. Another scheduler may have moved the others."""
    query = select(ItemRow.id).filter_by(ingestion_id=spec.id, state=state)
    ids = set(connection.scalars(query.where(ItemRow.id.in_([item.id for item in items]))))
    return [item for item in items if item.id in ids]


def _save(
    connection: Connection,
    locked: Row[Any],
    was: ItemState,
    items: list[Item],
    sums: dict[str, float] | None = None,
) -> None:
    if not items:
        return
    changed = ("state", "version", "job_id", "error_code", "error_message")
    connection.execute(
        update(ItemRow).where(ItemRow.ingestion_id == locked.id, ItemRow.id == bindparam("item")),
        [{"item": item.id} | {name: getattr(item, name) for name in changed} for item in items],
    )
    moved: Counter[str] = Counter(item.state for item in items)
    moved.update({was: -len(items), "bytes": sum(item.size for item in items)})
    sums = (sums or {}) | sums_of_done(connection, items)
    change(connection, locked, {**moved, **sums}, summary_due=True)


def _conclusion(row: Row[Any]) -> str | None:
    """Returns the status for a summary to show, or None if no summary is due yet."""
    tally = Counter(row.tally)
    if row.kind == "batch" and row.error_code and row.status == "running":
        # The batch's input file was refused, so its pending requests will never start.
        return "failed"
    if tally["active"] or (tally["pending"] and not row.finished_at):
        return None
    if row.status == "running" and row.listing_due_at is None:
        return "failed" if row.error_code else "completed"
    at_rest = row.finished_at or (row.request.get("watch") and not row.listing.get("after_key"))
    return row.status if row.summary_due and at_rest else None


def summary_to_write(database: Database, spec: IngestionSpec) -> Ingestion | None:
    """Returns the ingestion as its summary should show it, or None if no summary is due."""
    with database.transaction() as connection:
        row = find(connection, spec.id)
        status = _conclusion(row)
        return describe(connection, row).model_copy(update={"status": status}) if status else None


def conclude(database: Database, written: Ingestion, error: OmnispoolError | None) -> None:
    """Records that the summary file is written, and ends the ingestion if it shows a final status.

    Does nothing if the ingestion has changed since the summary was made, so that a new one is
    written.
    """
    with database.transaction() as connection:
        row = find(connection, written.id, lock=True)
        if _conclusion(row) != written.status or describe(connection, row).counts != written.counts:
            return
        conclusions = written.model_dump(mode="json", include={"scores", "files"})
        change(connection, row, conclusions=conclusions or None)
        if error and not row.error_code:
            change(connection, row, **error_columns(error))
        if row.status == "running" and written.status != "running":
            controls.end(connection, row, "failed" if error else written.status, summary_due=False)
        else:
            change(connection, row, summary_due=False)
