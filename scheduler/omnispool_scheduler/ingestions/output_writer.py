"""Writing an ingestion's outputs, so that each has one owner and holds the newest result."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

from omnispool.errors import Code, OmnispoolError, PermanentFault, Refusal
from omnispool.ingestions.spec import IngestionSpec
from omnispool.storage.uris import S3Uri, check_s3_output
from omnispool.store.ingestions import outputs as store
from omnispool.store.ingestions.items import EndedItem, fail_item
from omnispool.store.ingestions.records import find
from omnispool.store.jobs.results import load_metadata, load_results
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_guard import (
    Output,
    check_replaceable,
    output_exists,
    write_output,
)
from omnispool_scheduler.ingestions.result_outputs import ResultOutput

Faults = dict[str, OmnispoolError]  # by the object's URI


def find_unwritable(
    context: IngestionContext, spec: IngestionSpec, uris: Collection[str]
) -> Faults:
    """Returns a fault for each of the URIs that the ingestion may not write.

    An output's name comes from an S3 key or a manifest row that the user chose, so each URI is
    checked, although the output prefix was checked when the ingestion was created.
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
    context: IngestionContext, spec: IngestionSpec, output: Output, content: bytes | Path
) -> None:
    """Writes a file that covers the whole ingestion, such as a summary. Raises a PermanentFault."""
    faults = find_unwritable(context, spec, [output.uri])
    if not faults:
        over = check_replaceable(context.objects, spec, output)
        _, faults = _claim(context, spec, [store.OutputClaim(output.uri)])
    if faults:
        raise faults[output.uri]
    write_output(context.objects, spec, output, content, over)


def write_results(context: IngestionContext, spec: IngestionSpec, ended: list[EndedItem]) -> None:
    """Writes the outputs of the items that succeeded, and updates `ended` with what happened.

    An item fails if one of its outputs cannot be written. It is marked `superseded` if an output
    belongs to a job that read a later version of the source.
    """
    succeeded = [end for end in ended if end.item.state == "succeeded"]
    outputs = {
        uri: ResultOutput(context, spec, uri, end.item.uri, file_format)
        for end in succeeded
        for uri, file_format in spec.output_uris(end.item).items()
    }
    faults = find_unwritable(context, spec, outputs)
    if outputs and not spec.request.overwrite:
        job_of = {uri: end.item.job_id for end in succeeded for uri in spec.output_uris(end.item)}
        for uri in store.holding_corrections(context.database, job_of):
            faults.setdefault(uri, output_exists(uri, "it holds a corrected transcript"))
    faults |= _faults_of(context, {uri: outputs[uri].check for uri in outputs if uri not in faults})
    # An item's formats are written all or none, so that they never hold different results.
    claims = [
        store.OutputClaim(uri, end.item.job_id, end.started_at)
        for end in succeeded
        if faults.keys().isdisjoint(spec.output_uris(end.item))
        for uri in spec.output_uris(end.item)
    ]
    holders, taken = _claim(context, spec, claims)
    faults |= taken
    due = {uri: holder.job_id for uri, holder in holders.items() if holder.job_id}
    written: dict[str, str] = {}
    while due:
        results = load_results(context.database, set(due.values()))
        metadata = load_metadata(context.database, set(due.values()))
        writings = {
            uri: partial(outputs[uri].write, job, results[job], metadata[job])
            for uri, job in due.items()
            if job in results and job in metadata  # a job may have been erased meanwhile
        }
        faults |= _faults_of(context, writings)
        written |= due
        # This write may have overwritten a newer result that another scheduler had just written. So
        # rewrite each output that another job has claimed meanwhile, with that job's result.
        due = {
            uri: holder.job_id
            for uri, holder in _holders(context, due).items()
            if holder.owner == spec.owner and holder.job_id and holder.job_id != written[uri]
        }
    for end in succeeded:
        uris = spec.output_uris(end.item)
        if fault := next((faults[uri] for uri in uris if uri in faults), None):
            fail_item(end.item, fault)
        else:
            end.superseded = any(written.get(uri) != end.item.job_id for uri in uris)


def _faults_of(context: IngestionContext, calls: Mapping[str, Callable[[], None]]) -> Faults:
    """Makes the calls in parallel, and returns the permanent faults by URI."""
    faults: Faults = {}
    for uri, call in {uri: context.s3_calls.submit(calls[uri]) for uri in calls}.items():
        try:
            call.result()
        except PermanentFault as fault:
            faults[uri] = fault
    return faults


def _claim(
    context: IngestionContext, spec: IngestionSpec, claims: list[store.OutputClaim]
) -> tuple[dict[str, store.Holder], Faults]:
    """Records in Postgres which job's result belongs at each output URI.

    Returns the winning claim for each URI of this owner, and a fault for each URI of another owner.
    """
    if not claims:
        return {}, {}
    with context.database.transaction() as connection:
        # This raises if the owner has just been erased, so that no claim is recorded for them.
        find(connection, spec.id)
        holders = store.claim_outputs(connection, spec.owner, claims)
    ours = {uri: holder for uri, holder in holders.items() if holder.owner == spec.owner}
    return ours, {uri: _belongs_to_another(uri) for uri in holders.keys() - ours.keys()}


def _holders(context: IngestionContext, uris: Collection[str]) -> dict[str, store.Holder]:
    with context.database.transaction() as connection:
        return store.holders(connection, uris)


def _free_if_deleted(context: IngestionContext, uri: str, holder: store.Holder) -> bool:
    is_deleted = holder.is_settled and context.objects.is_missing(S3Uri.parse(uri))
    return is_deleted and store.release_output(context.database, uri)


def _belongs_to_another(uri: str) -> PermanentFault:
    message = f"{uri} is another owner's output, and is never replaced. Choose another `output`."
    return PermanentFault(Code.OUTPUT_FAILED, message)
