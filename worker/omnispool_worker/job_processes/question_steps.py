"""Queues a transcript's question and embedding steps, and joins their outputs into the result."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import structlog

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.queue.publisher import JobQueue
from omnispool.schemas.results import Notice, QuestionAnswer, Result, Usage, WarningCode
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import AUDIO_ARTIFACTS, S3Uri, audio_key
from omnispool.store.database import Database
from omnispool.store.jobs import question_steps as store
from omnispool.store.jobs import steps
from omnispool.store.jobs.leases import Claim
from omnispool.store.jobs.results import load_transcript
from omnispool_worker.outages import retry_through_outage
from omnispool_worker.pipeline.shots.pictures import PictureStore

log = structlog.get_logger()

_OF_LATER_STEPS = (WarningCode.QUESTION_FAILED, WarningCode.NOT_EMBEDDED)


@dataclass(frozen=True)
class QuestionSteps:
    """Stores a job's transcript while its questions run, and then adds their answers to it.

    This needs no engine, so the worker that answers a job's last question can finish the job.
    """

    database: Database
    objects: ObjectStore
    queue: JobQueue

    async def has_transcript(self, claim: Claim) -> bool:
        """Says whether the job's transcript is already stored, so that only questions remain.

        On a retry, raises a TransientFault if the input has changed since it was transcribed.
        """
        if claim.kind != "join":
            return False
        job_id = claim.lease.job_id
        stored = await asyncio.to_thread(store.describe_transcript, self.database, job_id)
        if stored and stored.etag and stored.run < claim.run:
            await asyncio.to_thread(self._begin_again_if_overwritten, claim, stored.etag)
        return stored is not None

    def _begin_again_if_overwritten(self, claim: Claim, etag: str) -> None:
        # Ignore a PermanentFault: it means that the input is gone, and the questions need only the
        # transcript.
        with suppress(PermanentFault):
            if self.objects.head(S3Uri.parse(claim.spec.inputs[0].uri)).etag != etag:
                steps.discard_earlier_work(self.database, claim.lease)
                message = "The object has changed since it was transcribed, so it is read again."
                raise TransientFault(Code.INPUT_CHANGED, message)

    async def begin(self, claim: Claim, transcript: Result, etag: str | None) -> None:
        """Stores the transcript with the input's ETag, and queues a step for each question."""

        def queue() -> None:
            stored, questions = transcript.model_dump(mode="json"), claim.spec.questions or []
            arguments = (self.database, claim.lease, stored, etag, questions)
            retry_through_outage(store.queue_questions, *arguments)

        await asyncio.to_thread(queue)

    async def result(self, claim: Claim) -> Result | None:
        """Returns the transcript with its answers, or None if the job must wait for some."""
        return await asyncio.to_thread(self._result, claim)

    async def transcript_for(self, claim: Claim) -> Result:
        """Returns the transcript that a question, or a job with a `job://` input, asks about."""
        return await asyncio.to_thread(self._transcript, claim)

    def _transcript(self, claim: Claim) -> Result:
        if asked := claim.spec.asked_job_id:
            return Result.model_validate_json(load_transcript(self.database, asked, claim.owner))
        return self._pending_transcript(claim)

    def _pending_transcript(self, claim: Claim) -> Result:
        stored = store.load_pending_transcript(self.database, claim.lease.job_id)
        if stored is None:
            raise TransientFault(Code.INTERNAL_ERROR, "The job's transcript has been erased.")
        return Result.model_validate_json(stored)

    def _result(self, claim: Claim) -> Result | None:
        lease = claim.lease
        steps.restart_children(self.database, lease)
        if steps.wait_for_children(self.database, lease):
            for model in set(claim.spec.later_models):
                self.queue.wake(claim.spec.base_models.get(model, model))
            log.info("job waits for its questions")
            return None
        result = self._pending_transcript(claim)
        stored = store.describe_transcript(self.database, lease.job_id)
        if stored and stored.is_reused:
            self._adopt_earlier_result(claim, result)
        for shot in result.shots or []:
            shot.stills = None
        result.answers = store.load_answers(self.database, lease.job_id) or None
        for name, answer in (result.answers or {}).items():
            if answer.error:
                message = f"The question {name!r} has no answer. {answer.error.message}"
                result.warnings.append(Notice(code=WarningCode.QUESTION_FAILED, message=message))
        for model, error in store.load_embedding_errors(self.database, lease.job_id).items():
            message = f"{model} has not embedded the job. {error.message}"
            if claim.spec.task == "embed":
                raise PermanentFault(Code(error.code), message)
            result.warnings.append(Notice(code=WarningCode.NOT_EMBEDDED, message=message))
        return result

    def _adopt_earlier_result(self, claim: Claim, result: Result) -> None:
        result.usage, result.timings, result.version = Usage(), {}, 1
        result.warnings = [w for w in result.warnings if w.code not in _OF_LATER_STEPS]
        earlier, result.artifacts = result.artifacts, {}
        pictures = PictureStore(self.objects, claim.lease)
        try:
            for name in earlier.keys() & AUDIO_ARTIFACTS:
                key = audio_key(claim.lease.job_id, claim.lease.number, name)
                self.objects.copy(S3Uri.parse(earlier[name]), key)
                result.artifacts[name] = self.objects.uri(key)
            for shot in result.shots or []:
                shot.keyframe = shot.keyframe and pictures.copy(shot.keyframe)
        except PermanentFault:
            steps.discard_earlier_work(self.database, claim.lease)
            message = "The earlier job's sound or keyframes are gone, so it is all done again."
            raise TransientFault(Code.INPUT_NOT_FOUND, message) from None


def answer_of(result: Result) -> QuestionAnswer:
    return QuestionAnswer(
        text=result.text,
        parsed=result.parsed,
        model=result.model,
        warnings=result.warnings,
        usage=result.usage,
    )
