"""Turning items into jobs only as fast as workers take them.

Each ingestion keeps the same small number of jobs queued, so an owner's ingestions advance evenly,
and neither Redis nor the jobs table ever holds a bulk backlog.
"""

from collections import Counter
from functools import partial
from itertools import compress

from omnispool.errors import Code, PermanentFault, Refusal, TransientFault
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.jobs.admission import check_source
from omnispool.schemas.requests import JobSpec
from omnispool.storage.failures import StoreIsAway
from omnispool.storage.objects import ObjectHead
from omnispool.storage.uris import S3Uri, upload_prefix
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions.listing import done_already
from omnispool.store.ingestions.reuse import StoredTranscript, find_transcripts
from omnispool.store.workers import recent_workers
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_guard import is_intact
from omnispool_scheduler.ingestions.output_writer import find_unwritable
from omnispool_scheduler.ingestions.sources.batch_jobs import prepare_jobs

MIN_DEPTH = 32
_DRY_RUN_DEPTH = 1000


def feed(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Makes jobs for the next items.

    Says whether to come back at once, as some needed no worker.
    """
    if spec.batch and spec.batch.in_progress_at is None:
        return False
    workers = [worker for worker in recent_workers(context.database) if worker.state == "ready"]
    slots: Counter[str] = Counter()
    for worker in workers:
        slots[worker.model] += worker.details.slots
    least = _DRY_RUN_DEPTH if spec.request.dry_run else MIN_DEPTH
    # Or transcripts would pile up without end before a text model that is slower.
    most_waiting = 2 * max(least, slots.total())
    items = store.next_items(
        context.database, spec, lambda model: max(least, slots[model]), most_waiting
    )
    if not items:
        return False
    if spec.batch:
        _start_lines(context, spec, items)
        return any(item.state != "active" for item in items)
    if spec.request.manifest:
        list(context.s3_calls.map(partial(_learn_version, context, spec), items))
    deployed, job_specs = context.deployed_models(), {}
    for item in items:
        try:
            job_specs[item.id] = context.job_spec_for(spec, item.uri, item.fields, deployed)
        except Refusal as refusal:  # the catalogue or the settings have changed since
            store.fail_item(item, refusal)
    # Checked again when they are written. This spares the work on what could not be kept.
    outputs = {uri: item for item in items for uri in spec.output_uris(item)}
    for uri, fault in find_unwritable(context, spec, outputs).items():
        store.fail_item(outputs[uri], fault)
    transcripts = {} if spec.request.dry_run else _transcripts(context, spec, items, job_specs)
    to_restore = _with_changed_outputs(context, spec, items) if spec.restores_outputs else ()
    store.start_items(context.database, spec, items, job_specs, transcripts, {}, to_restore)
    return any(item.state != "active" or item.id in transcripts for item in items)


def _start_lines(context: IngestionContext, spec: IngestionSpec, items: list[Item]) -> None:
    job_specs, job_ids = prepare_jobs(context, spec, items)
    try:
        store.start_items(context.database, spec, items, job_specs, {}, job_ids)
    finally:
        # The batch may have been cancelled or erased while its lines' media was being stored.
        unused = set(job_ids.values()) - {item.job_id for item in items}
        with context.database.transaction() as connection:
            add_cleanups(connection, map(upload_prefix, unused))


def _with_changed_outputs(
    context: IngestionContext, spec: IngestionSpec, items: list[Item]
) -> set[int]:
    """Returns the ids of the items that are done already, and have an output that is not intact."""
    with context.database.transaction() as connection:
        done = [item for item, _ in done_already(connection, spec, items)]

    def has_changed(item: Item) -> bool:
        try:
            return not all(is_intact(context.objects, spec, uri) for uri in spec.output_uris(item))
        except PermanentFault:  # writing it will say what is wrong
            return True

    return {item.id for item in compress(done, context.s3_calls.map(has_changed, done))}


def _transcripts(
    context: IngestionContext, spec: IngestionSpec, items: list[Item], job_specs: dict[int, JobSpec]
) -> dict[int, StoredTranscript]:
    """Returns the stored transcripts that these items can start from."""
    found = find_transcripts(context.database, spec.owner, items, job_specs)
    candidates = [item for item in items if item.id in found]
    # A job reads whatever is there when it runs, which may be newer than what its item listed.
    unchanged = context.s3_calls.map(partial(_is_unchanged, context), candidates)
    return {item.id: found[item.id] for item in compress(candidates, unchanged)}


def _is_unchanged(context: IngestionContext, item: Item) -> bool:
    try:
        return context.objects.describe(S3Uri.parse(item.uri))[0] == item.version
    except (PermanentFault, TransientFault):
        return False


def _check_named_version(item: Item, head: ObjectHead) -> None:
    """A job reads only the current version, so a row that names another must not get one."""
    # An inventory may have an ETag in that cell, which looks like some stores' version ids.
    if (named := item.named_version) and named not in (head.version_id, head.etag.strip('"')):
        raise PermanentFault(
            Code.INPUT_CHANGED,
            f"Line {item.line} of the manifest names version {named[:100]!r} of {item.uri}, which "
            "is not the current one. Copy that version to a key of its own and name that, or "
            "leave the version out to read the current one.",
        )


def _learn_version(context: IngestionContext, spec: IngestionSpec, item: Item) -> None:
    """A URL has no version that we can trust, so it is always done again."""
    try:
        # The row was checked when it was listed, but a retry may have brought another key.
        check_source(item.uri, context.settings, "uri", spec.owner, spec.rights)
        if item.uri.startswith("s3://"):
            head = context.objects.head(S3Uri.parse(item.uri))
            _check_named_version(item, head)
            item.version, item.size = head.etag, head.size
    except StoreIsAway:
        raise  # the item stays pending
    except (Refusal, PermanentFault, TransientFault) as fault:
        store.fail_item(item, fault)
