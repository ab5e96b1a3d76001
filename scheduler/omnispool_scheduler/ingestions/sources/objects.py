"""The base class of sources in which each item is one S3 object or URL."""

from abc import abstractmethod
from itertools import compress

from omnispool.errors import PermanentFault, Refusal, TransientFault
from omnispool.ids import new_id
from omnispool.ingestions.spec import Item
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.requests import JobSpec
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions.listing import done_already
from omnispool.store.ingestions.outcomes import scores_of
from omnispool.store.ingestions.reuse import StoredTranscript, find_transcripts
from omnispool_scheduler.ingestions.datasets.clip_shards import write_clips
from omnispool_scheduler.ingestions.datasets.result_tables import write_tables
from omnispool_scheduler.ingestions.output_guard import is_intact
from omnispool_scheduler.ingestions.output_writer import find_unwritable
from omnispool_scheduler.ingestions.sources.base import Source
from omnispool_scheduler.ingestions.summary_files import write_answers


class ObjectSource(Source):
    """Makes a job for each object, and reuses what earlier ingestions did with the same version."""

    @abstractmethod
    def look_up_versions(self, items: list[Item]) -> list[Item]:
        """Sets the `version` of the items that were listed without one, and returns those items."""

    def make_jobs(self, items: list[Item]) -> bool:
        context, spec = self.context, self.spec
        may_be_done = self.look_up_versions(items)
        deployed, job_specs = context.deployed_models(), {}
        for item in items:
            try:
                job_specs[item.id] = self.job_spec_for(item, deployed)
            except Refusal as refusal:  # the catalogue or the settings changed after the listing
                store.fail_item(item, refusal)
        # Check outputs here as well as before writing, to run no job whose output would be refused.
        outputs = {uri: item for item in items for uri in spec.output_uris(item)}
        for uri, fault in find_unwritable(context, spec, outputs).items():
            store.fail_item(outputs[uri], fault)
        transcripts = {} if spec.request.dry_run else self._stored_transcripts(items, job_specs)
        if spec.restores_outputs:
            may_be_done = self._without_changed_outputs(items)
        plan = store.JobPlan(job_specs, transcripts, may_be_done={item.id for item in may_be_done})
        plan.job_ids = {item.id: new_id("job") for item in items if item.member}
        store.start_items(context.database, spec, items, plan)
        return any(item.state != "active" or item.id in transcripts for item in items)

    def job_spec_for(self, item: Item, deployed: list[str]) -> JobSpec:
        return self.context.job_spec_for(self.spec, item.uri, item.fields, deployed)

    def finish(self, summary: Ingestion) -> None:
        context, spec = self.context, self.spec
        summary.scores = scores_of(context.database, summary)
        write_answers(context, spec, summary)
        # Only a completed ingestion writes tables and clips. A cancelled or failed one would
        # replace an earlier run's complete files with partial ones.
        if summary.status == "completed" and not spec.request.dry_run and not summary.took_nothing:
            tables = write_tables(context, spec, summary) if spec.writes_tables else []
            summary.files = tables + (write_clips(context, spec) if spec.request.clips else [])

    def _without_changed_outputs(self, items: list[Item]) -> list[Item]:
        """Leaves out each item that is done already, but has an output missing or changed."""
        with self.context.database.transaction() as connection:
            done = [item for item, _ in done_already(connection, self.spec, items)]
        have_changed = self.context.s3_calls.map(self._has_changed_output, done)
        changed = {item.id for item in compress(done, have_changed)}
        return [item for item in items if item.id not in changed]

    def _has_changed_output(self, item: Item) -> bool:
        objects, spec = self.context.objects, self.spec
        try:
            return not all(is_intact(objects, spec, uri) for uri in spec.output_uris(item))
        except PermanentFault:  # writing the output will report the fault on the item
            return True

    def _stored_transcripts(
        self, items: list[Item], job_specs: dict[int, JobSpec]
    ) -> dict[int, StoredTranscript]:
        found = find_transcripts(self.context.database, self.spec.owner, items, job_specs)
        candidates = [item for item in items if item.id in found]
        # Reuse an earlier job's transcript only if the object still has the version that was
        # listed. The object may have been replaced between the listing and that job's run.
        unchanged = self.context.s3_calls.map(self._is_unchanged, candidates)
        return {item.id: found[item.id] for item in compress(candidates, unchanged)}

    def _is_unchanged(self, item: Item) -> bool:
        # Media inside a data set needs no check: a job reads it only if its ETag still matches.
        if item.member:
            return True
        try:
            return self.context.objects.head(S3Uri.parse(item.uri)).etag == item.version
        except (PermanentFault, TransientFault):
            return False
