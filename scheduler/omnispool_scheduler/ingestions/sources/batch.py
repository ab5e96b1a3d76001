"""OpenAI's batches: ingestions of an uploaded file in which each line is a request."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from omnispool.errors import Code, PermanentFault, Refusal, TransientFault
from omnispool.ids import new_id
from omnispool.ingestions.spec import IngestionSpec, Item, digest_of, models_of
from omnispool.jobs.admission import admit
from omnispool.jobs.answer_schemas import check_schemas
from omnispool.jobs.model_advice import check_is_deployed
from omnispool.openai.batch_lines import Line, read_call, read_lines, read_request, text_at
from omnispool.openai.batches import LinePlace
from omnispool.openai.calls import inputs_of
from omnispool.schemas.batches import MAX_REQUESTS
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.requests import JobSpec
from omnispool.storage.uris import upload_prefix
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.ingestions import batches
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions.listing import DuplicateResolver, Listing
from omnispool.store.workers import served_models
from omnispool_scheduler.ingestions.batch_results import write_result_files
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.object_reader import open_object
from omnispool_scheduler.ingestions.sources.base import Source

_LINES_A_PAGE = 2000
_BYTES_A_READ = 4 * 1024 * 1024

_Placed = tuple[Item, LinePlace]


class _LineJob(NamedTuple):
    id: str
    spec: JobSpec
    response_format: str
    uploads: dict[str, bytes]  # the media inside the line, by the S3 key that the job expects


class BatchSource(Source):
    """Makes an item of each line. A bad line fails alone.

    A line may hold megabytes of media, so its item keeps only its place in the input file, and the
    line is read again when it gets its job.
    """

    def __init__(self, context: IngestionContext, spec: IngestionSpec) -> None:
        super().__init__(context, spec)
        assert spec.batch
        self._batch = spec.batch

    def list_pages(self, listing: Listing) -> Iterator[list[Item]]:
        context, spec, cursor = self.context, self.spec, listing.cursor
        settings, file = context.settings, open_object(context, spec.source_uri, cursor)
        deployed, has_model = context.deployed_models(), spec.request.job.model is not None
        items: list[Item] = []
        save_by = time.monotonic() + settings.lease_seconds / 4
        for line in read_lines(file, settings.max_chat_bytes):
            if line.number <= cursor.after_line:
                continue
            if cursor.requests + len(items) == MAX_REQUESTS:
                raise PermanentFault(
                    Code.INVALID_MANIFEST,
                    f"A batch may have {MAX_REQUESTS} requests, and this file has more. Split it.",
                )
            item, model = self._item_of(line, deployed)
            items.append(item)
            if model and not has_model:
                batches.note_model(context.database, spec, model)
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
        batches.note_validated(context.database, spec)

    @property
    def resolve_duplicate(self) -> DuplicateResolver:
        return _refuse_duplicate

    def retries_listing_after(self, fault: TransientFault) -> bool:
        # Retrying is safe: the input file never changes, and the batch's deadline ends the tries.
        return True

    def may_make_jobs(self) -> bool:
        """No line runs until the whole file is known to be within the limit on requests."""
        return self._batch.in_progress_at is not None

    def make_jobs(self, items: list[Item]) -> bool:
        database, deployed = self.context.database, self.context.deployed_models()
        plan = store.JobPlan()
        placed = [(item, LinePlace.model_validate_json(item.fields or "")) for item in items]
        for neighbours in _by_read(placed):
            self._add_to_plan(plan, neighbours, deployed)
        try:
            store.start_items(database, self.spec, items, plan)
        finally:
            # Delete the media stored for lines that got no job, which happens if the batch was
            # cancelled or erased meanwhile.
            unused = set(plan.job_ids.values()) - {item.job_id for item in items}
            with database.transaction() as connection:
                add_cleanups(connection, map(upload_prefix, unused))
        return any(item.state != "active" for item in items)

    def enforce_deadline(self) -> None:
        if not self._batch.has_expired and time.time() > self._batch.expires_at:
            batches.expire_batch(self.context.database, self.spec)

    def finish(self, summary: Ingestion) -> None:
        if summary.status != "failed":
            write_result_files(self.context, self.spec)

    def _item_of(self, line: Line, deployed: list[str]) -> tuple[Item, str | None]:
        """Returns the line's item and its model. A bad line has no model."""
        item = Item(str(self.spec.source_uri), "", digest_of(line.number), line=line.number)
        try:
            if line.text is None:
                limit = self.context.settings.max_chat_bytes
                message = f"It is longer than {limit} characters (OMNISPOOL_MAX_CHAT_BYTES)."
                raise Refusal(Code.REQUEST_TOO_LARGE, message)
            item.name, request = read_request(line.text)
            item.identity = digest_of(item.name)
            job = self._job_of(request, deployed)
            check_schemas(job.spec)
            # The model is checked here, but not again when the job is made, so that an accepted
            # line does not fail while the model's worker restarts.
            if job.spec.hosted_model not in deployed:
                served = served_models(self.context.database, self.context.settings)
                check_is_deployed(job.spec, served)
        except Refusal as refusal:
            error = Refusal(refusal.code, f"Line {line.number}: {refusal.message}")
            return store.fail_item(item, error, "invalid"), None
        line.place.response_format = job.response_format
        item.fields, item.size = line.place.model_dump_json(), line.place.length
        item.models = models_of(job.spec)
        return item, job.spec.model

    def _job_of(self, request: dict[str, Any], deployed: list[str]) -> _LineJob:
        """Returns a line's job, or raises the Refusal that the API's route for the line would."""
        spec, settings, job_id = self.spec, self.context.settings, new_id("job")
        call = read_call(request, self._batch.endpoint, settings)
        inputs, uploads = inputs_of(call, job_id, settings, spec.owner, spec.rights)
        job = admit(call.options, inputs, deployed, self.context.catalogue, settings, spec.rights)
        return _LineJob(job_id, job, call.response_format, uploads)

    def _add_to_plan(self, plan: store.JobPlan, lines: list[_Placed], deployed: list[str]) -> None:
        """Reads neighbouring lines with one request, stores their media, and plans their jobs.

        After a crash here, the sweep for orphaned uploads removes the media that got no job.
        """
        objects, start, last = self.context.objects, lines[0][1].offset, lines[-1][1]
        try:
            block = objects.read(self.spec.source_uri, start, last.offset + last.length - start)
        except PermanentFault as fault:
            for item, _ in lines:
                store.fail_item(item, fault)
            return
        uploading = []
        for item, place in lines:
            offset = place.offset - start
            line = text_at(place, block.data[offset : offset + place.length])
            try:
                job = self._job_of(read_request(line)[1], deployed)
            except Refusal as refusal:  # the catalogue or the settings changed after the listing
                store.fail_item(item, refusal)
                continue
            plan.job_specs[item.id], plan.job_ids[item.id] = job.spec, job.id
            uploading += [
                self.context.s3_calls.submit(objects.put, key, data, "application/octet-stream")
                for key, data in job.uploads.items()
            ]
        for upload in uploading:
            upload.result()


def _refuse_duplicate(item: Item, _earlier: Item) -> None:
    item.identity = digest_of(item.line)
    message = f"Line {item.line}: an earlier line has the same `custom_id`."
    store.fail_item(item, Refusal(Code.INVALID_REQUEST, message), "invalid")


def _by_read(lines: list[_Placed]) -> Iterator[list[_Placed]]:
    """Groups lines that lie close enough in the file to be read with one request."""
    neighbours: list[_Placed] = []
    for item, place in sorted(lines, key=lambda line: line[1].offset):
        if neighbours and place.offset + place.length - neighbours[0][1].offset > _BYTES_A_READ:
            yield neighbours
            neighbours = []
        neighbours.append((item, place))
    yield neighbours
