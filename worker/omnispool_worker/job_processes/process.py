"""A job process, which runs many steps at once from their inputs to their stored results."""

import asyncio
import os
import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

import structlog
from opentelemetry.context import attach
from threadpoolctl import threadpool_limits

from omnispool.embeddings.passages import Passage
from omnispool.errors import Outage, PermanentFault
from omnispool.models.catalogue import Catalogue, ModelEntry, load_catalogue
from omnispool.queue.publisher import JobQueue
from omnispool.runtime.log_privacy import show_all_while
from omnispool.runtime.tracing import configure_tracing, context_of, flush_spans
from omnispool.schemas.results import QuestionAnswer, Result
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import audio_key
from omnispool.store.database import Database
from omnispool.store.jobs.checkpoints import (
    Advance,
    get_or_set_shared_value,
    load_checkpoints,
    save_advance,
)
from omnispool.store.jobs.leases import Claim, Lease, find_lost
from omnispool.store.vectors.table import space_of
from omnispool.store.vectors.writing import store_vectors
from omnispool.store.voices import load_voiceprints
from omnispool.store.workers import deployed_models
from omnispool_worker.engine.interface import Completion
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.engine.tool_calls import VllmToolCallReader
from omnispool_worker.families.base import Family
from omnispool_worker.job_processes.channel import Channel
from omnispool_worker.job_processes.draft_writer import DraftWriter
from omnispool_worker.job_processes.proxies import BudgetProxy, EngineProxy, ModelHelpersProxy
from omnispool_worker.job_processes.question_steps import QuestionSteps, answer_of
from omnispool_worker.job_processes.result_writer import ResultWriter
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.metrics import Success, stage, stage_of
from omnispool_worker.pipeline.attempt import AskedTranscript, Assignment
from omnispool_worker.pipeline.budgets import WorkerBudgets
from omnispool_worker.pipeline.embedding import Embedded
from omnispool_worker.pipeline.executor import Outcome, PipelineExecutor
from omnispool_worker.pipeline.questions.presets import spec_of_question
from omnispool_worker.pipeline.recorder import Recorder
from omnispool_worker.pipeline.shots.pictures import PictureStore
from omnispool_worker.pipeline.splitter import Splitter, StretchStep
from omnispool_worker.pipeline.task_output import TaskOutput

log = structlog.get_logger()

# One connection commits small results. The others serve checkpoints and large results.
_DATABASE_CONNECTIONS = 3
_THREADS = 64
_CANCEL_SECONDS = 0.5  # how often to look for cancelled jobs and lost leases

# A question's step returns its fault as an outcome, since a failed question does not fail the job.
_Outcome = Outcome | PermanentFault


class JobStopped(Outage):
    """The job was cancelled, its lease was lost, or the worker is shutting down."""


class JobProcess:
    """The object whose public methods the main process calls through the channel."""

    def __init__(self, settings: Settings, entry: ModelEntry, family: type[Family]) -> None:
        self._settings, self._entry, self._family = settings, entry, family
        self._pipelines: dict[Lease, asyncio.Task[_Outcome]] = {}
        self._is_loaded = False

    def serve(self, connection: socket.socket) -> None:
        """Blocks until the main process closes the connection."""
        show_all_while(lambda: not self._is_loaded)
        configure_tracing("worker")
        with closing(Decoders(self._settings.decoder_stall_seconds)) as self._decoders:
            asyncio.new_event_loop().run_until_complete(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "io"))
        self._channel = Channel(connection, self)
        await self._channel.closed

    async def load(
        self, pickled_preparer: bytes, model_changes: dict[str, Any], share_of_batch: int
    ) -> int:
        """Prepares the process to run jobs, and returns its pid."""
        settings, channel = self._settings, self._channel
        preparer = pickle.loads(pickled_preparer)
        model = replace(preparer.model, **model_changes)
        if parser := self._entry.tool_parser:
            model = replace(model, tool_calls=VllmToolCallReader(parser, model.tokenizer))
        family = self._family(model)
        threadpool_limits(1)  # parallelism comes from having several job processes
        self._engine = EngineProxy(channel, preparer, share_of_batch)
        self._database, objects = Database(settings, _DATABASE_CONNECTIONS), ObjectStore(settings)
        self._objects, queue = objects, JobQueue(settings)
        self._catalogue = load_catalogue(settings.catalogue)
        self._writer = ResultWriter(self._database, objects)
        self._drafts = DraftWriter(self._database)
        self._questions = QuestionSteps(self._database, objects, queue)
        self._new_splitter = partial(
            Splitter, settings, self._database, objects, queue, family.model.device
        )
        self._executor = PipelineExecutor(
            settings,
            self._entry,
            family,
            self._engine.generate,
            self._decoders,
            objects,
            WorkerBudgets.of(settings, family.model.batch_size, partial(BudgetProxy, channel)),
            ModelHelpersProxy(channel),
        )
        self._watching = asyncio.create_task(self._watch_leases())
        self._is_loaded = True
        return os.getpid()

    async def ping(self) -> None:
        """Returns at once, which proves that the event loop is not stuck."""

    async def flush_spans(self) -> None:
        await asyncio.to_thread(flush_spans)

    async def prepare(self, ticket: int) -> Any:
        return await self._engine.prepare(ticket)

    def delta(self, ticket: int, delta: Completion) -> None:
        self._engine.pass_on_delta(ticket, delta)

    def enter_stage(self, ticket: int, name: str) -> None:
        self._engine.enter_stage(ticket, name)

    async def run(self, claim: Claim, name: str) -> Success | Claim | None:
        """Runs a step and stores its output. A failure is raised for the main process to record.

        Returns the job's metrics if it has succeeded, or a claim of the join step if this was the
        job's last child step. Returns None if the job waits for other steps, or if the lease was
        lost.
        """
        structlog.contextvars.bind_contextvars(**claim.log_fields)
        # No detach is needed, since the trace context is set only for the current asyncio task.
        attach(context_of(claim.trace))
        splitter = self._new_splitter(claim) if claim.lease.is_of_main_step else None
        pipeline = asyncio.create_task(self._process(claim, name, splitter))
        self._pipelines[claim.lease] = pipeline
        try:
            await asyncio.wait([pipeline])
        finally:
            self._pipelines.pop(claim.lease, None)
        if pipeline.cancelled():
            log.info("job stopped")
            raise JobStopped("The worker was shut down.")
        result, started = pipeline.result(), time.monotonic()
        if result is None:
            return None
        with stage("store"):
            if isinstance(result, TaskOutput | QuestionAnswer | Embedded | PermanentFault):
                return await self._writer.store_step(claim, result, self._settings.lease_seconds)
            # A data set's results are read as tables, so its rows need no result files in S3.
            has_files = not any(item.place for item in claim.spec.inputs)
            if not await self._writer.store(claim.lease, result, has_files):
                return None
        if splitter:
            await splitter.remove_download()
        log.info("job succeeded", media_seconds=result.duration)
        around = {"queue": claim.waited_seconds, "store": time.monotonic() - started}
        seconds, answers = result.timings | around, list((result.answers or {}).values())
        return Success(result.model, result.duration, result.usage, seconds, answers)

    def stop(self, lease: Lease) -> None:
        """Stops the job, unless its result is already being stored."""
        if lease in self._pipelines:
            self._pipelines.pop(lease).cancel()

    async def _watch_leases(self) -> None:
        while True:
            await asyncio.sleep(_CANCEL_SECONDS)
            if leases := list(self._pipelines):
                with suppress(Outage):
                    for lost in await asyncio.to_thread(find_lost, self._database, leases):
                        self.stop(lost)

    async def _process(self, claim: Claim, name: str, splitter: Splitter | None) -> _Outcome:
        if claim.kind == "question":
            return await self._ask_question(claim, name)
        if claim.kind == "embedding":
            return await self._embed(claim, name)
        if await self._questions.has_transcript(claim):
            return await self._questions.result(claim)
        # An embedding job has no transcript to make: its child steps do all of the work.
        if claim.spec.task == "embed":
            nothing = Result(text="", duration=0, inputs=[], model=claim.spec.model)
            await self._questions.begin(claim, nothing, None)
            return await self._questions.result(claim)
        work = await self._assignment(claim, name)
        if claim.spec.asked_job_id:
            transcript = await self._questions.transcript_for(claim)
            work = replace(work, transcript=AskedTranscript(transcript))
        elif claim.kind == "stretch":
            work = replace(work, step=StretchStep.model_validate(claim.input))
        else:
            work = replace(work, splitter=splitter)
        outcome = await self._executor.run(work)
        if isinstance(outcome, Result) and claim.spec.later_models:
            await self._questions.begin(claim, outcome, work.etags.get(claim.spec.inputs[0].uri))
            return await self._questions.result(claim)
        return outcome

    async def _ask_question(self, claim: Claim, name: str) -> _Outcome:
        """Runs a question's step. A permanent fault is returned, as it does not fail the job."""
        questions = {question.name: question for question in claim.spec.questions or []}
        question = questions[claim.input["question"]]
        work = await self._assignment(claim, name)
        asked = AskedTranscript(
            await self._questions.transcript_for(claim), question.preset, question.per
        )
        spec = spec_of_question(claim.spec, question)
        work = replace(work, spec=spec, transcript=asked)
        try:
            result = await self._executor.run(work)
        except PermanentFault as fault:
            log.info("question failed", code=fault.code, stage=stage_of(fault))
            return fault
        return answer_of(result) if isinstance(result, Result) else result

    async def _embed(self, claim: Claim, name: str) -> _Outcome:
        async def store(
            weights: str, first: int, embedded: list[tuple[Passage, list[float]]], is_last: bool
        ) -> None:
            job_id = claim.spec.asked_job_id or claim.lease.job_id
            place = (
                job_id,
                asked.result.version,
                self._entry.name,
                space_of(claim.owner, weights),
                first,
            )
            with stage("store"):
                await asyncio.to_thread(
                    store_vectors, self._database, claim.lease, *place, embedded, is_last
                )

        asked = AskedTranscript(await self._questions.transcript_for(claim))
        work = await self._assignment(claim, name)
        return await self._executor.run(replace(work, transcript=asked, store_vectors=store))

    async def _find_models(self) -> tuple[list[str], Catalogue]:
        deployed = await asyncio.to_thread(deployed_models, self._database, self._settings)
        return deployed, self._catalogue

    async def _assignment(self, claim: Claim, name: str) -> Assignment:
        database, lease, spec = self._database, claim.lease, claim.spec

        def store_audio(artifact: str, file: IO[bytes]) -> str:
            key = audio_key(lease.job_id, lease.number, artifact)
            self._objects.put_large(key, file)
            return self._objects.uri(key)

        async def save(advance: Advance) -> None:
            seconds = self._settings.lease_seconds
            await asyncio.to_thread(save_advance, database, lease, advance, seconds)

        async def shared_value(name: str, proposal: str | None) -> str | None:
            return await asyncio.to_thread(
                get_or_set_shared_value, database, lease.job_id, name, proposal
            )

        checkpoints = {}
        if lease.number > 1 and claim.kind != "join":
            checkpoints = await asyncio.to_thread(load_checkpoints, database, lease)
        work = Assignment(
            spec,
            RunningJob(name, spec.priority, claim.owner),
            Recorder(
                checkpoints,
                save,
                claim.kind == "stretch" or bool(spec.later_models),
                not (spec.redact or spec.script),
            ),
            find_models=self._find_models,
            store_audio=store_audio,
            pictures=PictureStore(self._objects, lease),
            load_voices=partial(asyncio.to_thread, load_voiceprints, database, claim.owner),
            add_to_draft=partial(self._drafts.add, lease),
        )
        # Tell the main process when the inputs are fetched. It only tracks downloads from URLs, so
        # the message is skipped if all inputs are in S3.
        if not all(item.uri.startswith("s3://") for item in spec.inputs):
            fetched = partial(self._channel.tell, "inputs_fetched", name)
            work = replace(work, on_inputs_fetched=fetched)
        if claim.kind == "stretch":
            work = replace(
                work,
                seconds_used=claim.age_seconds,
                get_or_set_shared_value=shared_value,
                on_decoded=partial(self._channel.tell, "decoded", name),
            )
        return work
