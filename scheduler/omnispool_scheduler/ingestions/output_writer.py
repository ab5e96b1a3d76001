"""Writing under an ingestion's output prefix: only where it may, and only the newest result."""

from collections.abc import Collection
from pathlib import Path

from omnispool.errors import Code, OmnispoolError, PermanentFault, Refusal
from omnispool.formats.options import Origin, RenderOptions
from omnispool.formats.table import FORMATS, render_stored
from omnispool.ingestions.spec import IngestionSpec
from omnispool.storage.uris import S3Uri, check_s3_output, without_secrets
from omnispool.store.ingestions import outputs as store
from omnispool.store.ingestions.items import EndedItem, fail_item
from omnispool.store.jobs.results import load_metadata, load_results
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.rendering import render

Faults = dict[str, OmnispoolError]  # by the object's URI


def find_unwritable(
    context: IngestionContext, spec: IngestionSpec, uris: Collection[str]
) -> Faults:
    """Returns why each of these may not be written.

    A name comes from a user's key, so an allowed prefix is not enough.
    """
    if not uris:
        return {}
    faults: Faults = {}
    for uri in uris:
        try:
            check_s3_output(uri, context.settings, spec.rights)
        except Refusal as refusal:
            faults[uri] = PermanentFault(Code.OUTPUT_FAILED, f"The output {uri}: {refusal.message}")
    for uri, holder in _holders(context, uris).items():
        if holder.owner != spec.owner and not _free_if_deleted(context, uri, holder):
            faults[uri] = _belongs_to_another(uri)
    return faults


def write_own_file(
    context: IngestionContext, spec: IngestionSpec, uri: str, content: bytes | Path, kind: str
) -> None:
    """Writes a file about the whole ingestion, of this content type, or raises a fault."""
    holders, faults = _claim(context, spec, [store.OutputClaim(uri)])
    if uri not in holders:
        raise faults[uri]
    context.objects.write(S3Uri.parse(uri), content, kind)


def write_results(context: IngestionContext, spec: IngestionSpec, ended: list[EndedItem]) -> None:
    """Fails each item whose outputs cannot be written, and marks those that are out of date."""
    succeeded = [end for end in ended if end.item.state == "succeeded"]
    claims, renderings = [], {}
    for end in succeeded:
        for uri, file_format in spec.output_uris(end.item).items():
            claims.append(store.OutputClaim(uri, end.item.job_id, end.started_at))
            renderings[uri] = (file_format, end.item.uri)
    holders, faults = _claim(context, spec, claims)
    due = {uri: holder.job_id for uri, holder in holders.items() if holder.job_id}
    written: dict[str, str] = {}
    while due:
        results = load_results(context.database, set(due.values()))
        metadata = load_metadata(context.database, set(due.values()))
        writings = []
        for uri, job_id in due.items():
            if job_id in results and job_id in metadata:  # or it has been erased meanwhile
                file_format, source = renderings[uri]
                origin = Origin(
                    source=without_secrets(source), job=job_id, metadata=metadata[job_id]
                )
                options = RenderOptions(
                    subtitles=spec.request.subtitles, recording=source, origin=origin
                )
                arguments = (context, faults, uri, results[job_id], file_format, options)
                writings.append(context.s3_calls.submit(_write, *arguments))
        for writing in writings:
            writing.result()
        written |= due
        # Another scheduler may have put a newer result there, just before we put ours.
        due = {
            uri: holder.job_id
            for uri, holder in _holders(context, due).items()
            if holder.owner == spec.owner and holder.job_id and holder.job_id != written[uri]
        }
    for end in succeeded:
        for uri in spec.output_uris(end.item):
            if uri in faults:
                fail_item(end.item, faults[uri])
            elif written.get(uri) != end.item.job_id:
                end.superseded = True


def _claim(
    context: IngestionContext, spec: IngestionSpec, claims: list[store.OutputClaim]
) -> tuple[dict[str, store.Holder], Faults]:
    """The objects that are now this owner's, and why each of the others is not."""
    if not claims:
        return {}, {}
    faults = find_unwritable(context, spec, [claim.uri for claim in claims])
    allowed = [claim for claim in claims if claim.uri not in faults]
    with context.database.transaction() as connection:
        holders = store.claim_outputs(connection, spec.owner, allowed)
    ours = {uri: holder for uri, holder in holders.items() if holder.owner == spec.owner}
    return ours, faults | {uri: _belongs_to_another(uri) for uri in holders.keys() - ours.keys()}


def _write(
    context: IngestionContext,
    faults: Faults,
    uri: str,
    result_json: str,
    file_format: str,
    options: RenderOptions,
) -> None:
    content = render(render_stored, result_json, file_format, options.model_dump_json())
    try:
        context.objects.write(S3Uri.parse(uri), content, FORMATS[file_format].content_type)
    except PermanentFault as fault:
        faults[uri] = fault


def _holders(context: IngestionContext, uris: Collection[str]) -> dict[str, store.Holder]:
    with context.database.transaction() as connection:
        return store.holders(connection, uris)


def _free_if_deleted(context: IngestionContext, uri: str, holder: store.Holder) -> bool:
    is_deleted = holder.is_settled and context.objects.is_missing(S3Uri.parse(uri))
    return is_deleted and store.release_output(context.database, uri)


def _belongs_to_another(uri: str) -> PermanentFault:
    message = f"{uri} is another owner's output, and is never replaced. Choose another `output`."
    return PermanentFault(Code.OUTPUT_FAILED, message)
