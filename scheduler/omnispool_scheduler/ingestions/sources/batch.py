"""A batch's input file as pages of items. Each line is checked, and a bad one fails alone."""

import time
from collections.abc import Iterator

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.spec import IngestionSpec, Item, digest_of, models_of
from omnispool.jobs.answer_schemas import check_schemas
from omnispool.openai.batch_lines import Line, read_lines, read_request
from omnispool.schemas.batches import MAX_REQUESTS
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import batches as store
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Listing
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.object_reader import open_object
from omnispool_scheduler.ingestions.sources.batch_jobs import job_of_line

_LINES_A_PAGE = 2000


def batch_pages(context: IngestionContext, listing: Listing) -> Iterator[list[Item]]:
    """Yields the items after the listing's cursor, and moves the cursor on with each page."""
    spec, cursor, settings = listing.spec, listing.cursor, context.settings
    file = open_object(context, S3Uri.parse(spec.request.manifest or ""), cursor)
    deployed, has_model = context.deployed_models(), spec.request.job.model is not None
    items: list[Item] = []
    save_by = time.monotonic() + settings.lease_seconds / 4
    for line in read_lines(file, settings.max_chat_bytes):
        if line.number <= cursor.after_line:
            continue
        if cursor.requests + len(items) == MAX_REQUESTS:
            message = f"A batch may have {MAX_REQUESTS} requests, and this file has more. Split it."
            raise PermanentFault(Code.INVALID_MANIFEST, message)
        item, model = _item_of(context, spec, line, deployed)
        items.append(item)
        if model and not has_model:
            store.note_model(context.database, spec, model)
            has_model = True
        if len(items) == _LINES_A_PAGE or time.monotonic() > save_by:
            cursor.after_line, cursor.requests = line.number, cursor.requests + len(items)
            yield items
            items, save_by = [], time.monotonic() + settings.lease_seconds / 4
    if items:
        cursor.after_line, cursor.requests = line.number, cursor.requests + len(items)
        yield items
    if not cursor.requests:
        raise PermanentFault(Code.INVALID_MANIFEST, "The batch's file has only blank lines.")
    store.note_validated(context.database, spec)


def _item_of(
    context: IngestionContext, spec: IngestionSpec, line: Line, deployed: list[str]
) -> tuple[Item, str | None]:
    """Gives the line's item, and its model unless it is bad."""
    item = Item(spec.request.manifest or "", "", digest_of(line.number), line=line.number)
    try:
        if line.text is None:
            limit = f"{context.settings.max_chat_bytes} characters (OMNISPOOL_MAX_CHAT_BYTES)"
            raise Refusal(Code.REQUEST_TOO_LARGE, f"It is longer than {limit}.")
        item.name, request = read_request(line.text)
        item.identity = digest_of(item.name)
        job = job_of_line(context, spec, request, deployed)
        check_schemas(job.spec)
    except Refusal as refusal:
        error = Refusal(refusal.code, f"Line {line.number}: {refusal.message}")
        return fail_item(item, error, "invalid"), None
    line.place.response_format = job.response_format
    item.fields, item.size = line.place.model_dump_json(), line.place.length
    item.models = models_of(job.spec)
    return item, job.spec.model
