"""Deciding whether to split a long recording, queuing its stretches and loading their outputs."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar, get_args

import structlog
from pydantic import BaseModel

from omnispool.errors import Code, Outage, PermanentFault, TransientFault
from omnispool.queue.publisher import JobQueue
from omnispool.schemas.requests import Priority
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import download_prefix
from omnispool.store.database import Database
from omnispool.store.jobs import steps
from omnispool.store.jobs.demand import find_demand
from omnispool.store.jobs.leases import Claim
from omnispool.transcripts.replacements import has_a_phrase
from omnispool_worker.media.stretches import Splitting, Stretch
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.sources import FileSource, ObjectVersion, S3Source, open_version

log = structlog.get_logger()

R = TypeVar("R", bound=BaseModel)

# The shortest recording to split, in multiples of `stretch_seconds`, when the `split` setting is
# "auto" and when it is "always".
_LEAST_TO_SPLIT, _LEAST_IF_ALWAYS = 4, 2
# A lone CPU worker gains nothing from splitting. It still splits a recording of this many
# stretches, since more workers may start before it ends.
_LEAST_FOR_ONE_CPU = 30
# In "auto" mode, a file's duration is estimated from its size at this low bit rate. If even that is
# too short to split, the database query for the workers' load is skipped.
_LEAST_BYTES_A_SECOND = 1500
# With this many jobs for each worker, all workers are busy anyway, so splitting gains nothing.
_MOST_JOBS_A_WORKER = 2


class StretchStep(BaseModel):
    stretch: Stretch
    source: ObjectVersion


@dataclass
class Splitter:
    """Splits a job, on behalf of one attempt at its main step."""

    settings: Settings
    database: Database
    objects: ObjectStore
    queue: JobQueue
    device: str
    claim: Claim
    planned: list[StretchStep] = field(default_factory=list)

    @property
    def is_fully_planned(self) -> bool:
        return bool(self.planned) and self.planned[-1].stretch.is_last

    async def resume(self) -> S3Source | None:
        """Loads the stretches that earlier attempts queued, and opens the input that they read.

        Returns None if there are none, or if the job is being retried and that input has changed or
        is gone.
        """
        lease = self.claim.lease
        if self.claim.kind != "join":
            return None
        stored = await asyncio.to_thread(steps.load_stretches, self.database, lease.job_id)
        planned = [StretchStep.model_validate(step.input) for step in stored]
        source = None
        if stored and stored[-1].number == len(stored):
            try:
                source = await open_version(planned[0].source, self.objects)
            except PermanentFault as fault:
                is_retry = stored[0].run < self.claim.run
                if not (is_retry and fault.code in (Code.INPUT_CHANGED, Code.INPUT_NOT_FOUND)):
                    raise
        if source:
            self.planned = planned
            await asyncio.to_thread(steps.restart_children, self.database, lease)
        elif stored:
            await asyncio.to_thread(steps.discard_earlier_work, self.database, lease)
        return source

    async def splitting(self, size_bytes: int) -> Splitting | None:
        """Returns how to split the input if it proves long, or None to leave it whole."""
        mode, shortest, spec = self.settings.split, self.settings.stretch_seconds, self.claim.spec
        is_small = size_bytes < _LEAST_TO_SPLIT * shortest * _LEAST_BYTES_A_SECOND
        if not self.planned and (mode == "never" or (mode == "auto" and is_small)):
            return None
        # Each stretch applies `replacements` alone, so a phrase across a cut would be missed. Leave
        # such a job whole, or its text would depend on how busy the workers are.
        may_stay_whole = mode == "auto" and not self.planned
        if may_stay_whole and await asyncio.to_thread(has_a_phrase, spec.replacements or {}):
            return None
        in_order = list(get_args(Priority))
        rivals = in_order[: in_order.index(spec.priority) + 1]
        demand = await asyncio.to_thread(find_demand, self.database, spec.hosted_model, rivals)
        workers = max(1, demand.workers)
        if self.planned:
            return Splitting(shortest, workers, 0, after=self.planned[-1].stretch)
        if mode == "always":
            return Splitting(shortest, workers, _LEAST_IF_ALWAYS * shortest)
        if demand.jobs >= _MOST_JOBS_A_WORKER * workers:
            return None
        # One decoder cannot keep a GPU busy, so with a GPU even a lone worker gains from splitting.
        least = _LEAST_FOR_ONE_CPU if workers == 1 and self.device == "cpu" else _LEAST_TO_SPLIT
        return Splitting(shortest, workers, least * shortest)

    async def add(self, stretch: Stretch, source: S3Source | FileSource) -> None:
        version = self.planned[0].source if self.planned else await self._shared(source)
        done = self.planned[-1].stretch.done_at_end if self.planned else 0
        self.planned.append(step := StretchStep(stretch=stretch, source=version))
        behind_seconds = stretch.wanted.start - (self.claim.spec.start or 0)
        await asyncio.to_thread(
            steps.add_stretch,
            self.database,
            self.claim.lease,
            number=len(self.planned),
            step_input=step.model_dump(mode="json"),
            share=stretch.done_at_end - done,
            behind_seconds=behind_seconds,
            expected_seconds=behind_seconds / done if done else None,
        )
        await asyncio.to_thread(self.queue.wake, self.claim.spec.hosted_model)

    async def outcomes(self, kind: type[R]) -> list[R] | None:
        """Returns the output of each stretch, or None if the job must wait for some."""
        lease = self.claim.lease
        if await asyncio.to_thread(steps.wait_for_children, self.database, lease):
            log.info("job waits for its steps", steps=len(self.planned))
            # `resume` may have requeued some stretches.
            await asyncio.to_thread(self.queue.wake, self.claim.spec.hosted_model)
            return None

        def load(number: int) -> R:
            outcome = steps.load_output(self.database, lease.job_id, number)
            if outcome is None:
                raise TransientFault(Code.INTERNAL_ERROR, f"Step {number} has been erased.")
            return kind.model_validate_json(outcome)

        return [await asyncio.to_thread(load, index + 1) for index in range(len(self.planned))]

    async def discard(self) -> None:
        """Drops the job's stretches, so that a retry reads the recording again."""
        if self.planned:
            await asyncio.to_thread(steps.discard_earlier_work, self.database, self.claim.lease)

    async def remove_download(self) -> None:
        """Deletes the S3 copy of a downloaded input. If that fails, the scheduler does it later."""
        if self.claim.kind == "join" or self.planned:
            prefix = download_prefix(self.claim.lease.job_id)
            with suppress(Outage):
                await asyncio.to_thread(self.objects.delete_prefix, prefix)

    async def _shared(self, source: S3Source | FileSource) -> ObjectVersion:
        """Returns the input's S3 version. A download is copied to S3, for the steps to share."""
        if isinstance(source, S3Source):
            return source.version
        lease = self.claim.lease
        key = f"{download_prefix(lease.job_id)}{lease.number}"
        with stage("fetch"):
            return await source.copy_to(key, self.objects)
