"""Rewriting a corrected job's result files, and the outputs that ingestions made from it."""

import json
from dataclasses import replace

from omnispool.errors import OmnispoolError, PermanentFault
from omnispool.formats.options import RenderOptions
from omnispool.formats.table import FORMATS, render_stored
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import corrected_jobs
from omnispool.store.ingestions.outputs import holders
from omnispool.store.jobs.results import load_metadata, load_results
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_writer import find_unwritable
from omnispool_scheduler.ingestions.result_outputs import ResultOutput
from omnispool_scheduler.rendering import render


def rewrite_next(context: IngestionContext) -> bool:
    """Rewrites the files and outputs of one corrected job. Returns False if none was due."""
    job_id = corrected_jobs.take_next(context.database)
    result_json = job_id and load_results(context.database, [job_id]).get(job_id)
    if not (job_id and result_json):
        return False
    stored = json.loads(result_json)
    for name in stored["artifacts"].keys() & FORMATS.keys():
        content = render(render_stored, result_json, name, RenderOptions().model_dump_json())
        key = S3Uri.parse(stored["artifacts"][name]).key
        context.objects.put(key, content, FORMATS[name].content_type)
    items, written = corrected_jobs.items_of(context.database, job_id), set[str]()
    faults = [
        fault
        for spec, item in items
        for fault in _rewrite_outputs(context, spec, item, job_id, result_json, written)
    ]
    ingestions = {spec.id for spec, _ in items if spec.request.output}
    corrected_jobs.finish(context.database, job_id, stored["version"], ingestions, faults)
    return True


def _rewrite_outputs(
    context: IngestionContext,
    spec: IngestionSpec,
    item: Item,
    job_id: str,
    result_json: str,
    written: set[str],
) -> list[OmnispoolError]:
    """Rewrites an item's output files, except any that another job or the user has replaced."""
    # The user's `overwrite` applied to the files that existed when the ingestion ran. Turn it off,
    # to keep any edits that the user has made since.
    spec = replace(spec, request=spec.request.model_copy(update={"overwrite": False}))
    formats = spec.output_uris(item)
    with context.database.transaction() as connection:
        held = holders(connection, formats.keys() - written)
    uris = [uri for uri, holder in held.items() if holder.job_id == job_id]
    faults = find_unwritable(context, spec, uris)
    metadata = load_metadata(context.database, [job_id]).get(job_id, {})
    for uri in set(uris) - faults.keys():
        output = ResultOutput(context, spec, uri, item.uri, formats[uri])
        try:
            output.check()
            output.write(job_id, result_json, metadata)
        except PermanentFault as fault:
            faults[uri] = fault
    written.update(uris)
    return list(faults.values())
