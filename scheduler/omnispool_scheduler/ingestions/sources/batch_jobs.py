"""Making the jobs of a batch's lines. The lines stay in the input file until their turn."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from omnispool.errors import PermanentFault, Refusal
from omnispool.ids import new_id
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.jobs.admission import admit
from omnispool.openai.batch_lines import read_call, read_request, text_at
from omnispool.openai.batches import LinePlace
from omnispool.openai.calls import inputs_of
from omnispool.schemas.requests import JobSpec
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions.items import fail_item
from omnispool_scheduler.ingestions.context import IngestionContext

_BYTES_A_READ = 4 * 1024 * 1024

_Placed = tuple[Item, LinePlace]


class LineJob(NamedTuple):
    """Holds a line's job, and the media in it that has to be stored first, by key."""

    id: str
    spec: JobSpec
    response_format: str
    uploads: dict[str, bytes]


def job_of_line(
    context: IngestionContext, spec: IngestionSpec, request: dict[str, Any], deployed: list[str]
) -> LineJob:
    """Returns the line's job, or raises a Refusal as the line's own route would."""
    assert spec.batch
    settings, job_id = context.settings, new_id("job")
    call = read_call(request, spec.batch.endpoint, settings)
    inputs, uploads = inputs_of(call, job_id, settings, spec.owner, spec.rights)
    job = admit(call.options, inputs, deployed, context.catalogue, settings, spec.rights)
    return LineJob(job_id, job, call.response_format, uploads)


def prepare_jobs(
    context: IngestionContext, spec: IngestionSpec, items: list[Item]
) -> tuple[dict[int, JobSpec], dict[int, str]]:
    """Stores the items' media, and returns their jobs and those jobs' ids, or fails the items.

    If the jobs are then not made, the media has no job, and is swept up later.
    """
    job_specs, job_ids, deployed = {}, {}, context.deployed_models()
    for neighbours in _by_read([(i, LinePlace.model_validate_json(i.fields or "")) for i in items]):
        start, last = neighbours[0][1].offset, neighbours[-1][1]
        try:
            file = S3Uri.parse(spec.request.manifest or "")
            block = context.objects.read(file, start, last.offset + last.length - start).data
        except PermanentFault as fault:
            for item, _ in neighbours:
                fail_item(item, fault)
            continue
        writings = []
        for item, place in neighbours:
            line = text_at(place, block[place.offset - start : place.offset - start + place.length])
            try:
                job = job_of_line(context, spec, read_request(line)[1], deployed)
            except Refusal as refusal:  # the catalogue or the settings have changed since
                fail_item(item, refusal)
                continue
            job_specs[item.id], job_ids[item.id] = job.spec, job.id
            writings += [
                context.s3_calls.submit(context.objects.put, key, data, "application/octet-stream")
                for key, data in job.uploads.items()
            ]
        for writing in writings:
            writing.result()
    return job_specs, job_ids


def _by_read(lines: list[_Placed]) -> Iterator[list[_Placed]]:
    neighbours: list[_Placed] = []
    for item, place in sorted(lines, key=lambda line: line[1].offset):
        if neighbours and place.offset + place.length - neighbours[0][1].offset > _BYTES_A_READ:
            yield neighbours
            neighbours = []
        neighbours.append((item, place))
    yield neighbours
