"""Starting an ingestion's item from the transcript that an earlier job made of the same object."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Numeric, Row, case, cast, delete, func, select, update
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH, array
from sqlalchemy.orm import aliased

from omnispool.ingestions.spec import NOT_PART_OF_A_RESULT, Item
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import WarningCode
from omnispool.store.database import Database, now
from omnispool.store.ingestions.earlier_models import MODEL_COLUMNS, has_suitable_model
from omnispool.store.jobs.question_steps import insert_questions
from omnispool.store.jobs.state_changes import change_job
from omnispool.store.keys import digest
from omnispool.store.tables import MAIN_STEP, ItemRow, JobRow, StepRow

# Selects a job's answers. The CASE spares Postgres from parsing results that cannot have any.
_ANSWERS = case((JobRow.spec["questions"].is_not(None), JobRow.result["answers"]))
HAS_FAILED_ANSWER = func.coalesce(
    func.jsonb_path_exists(cast(_ANSWERS, JSONB), cast("$.*.error", JSONPATH)), False
)
_NOT_PART_OF_A_TRANSCRIPT = {*NOT_PART_OF_A_RESULT, "questions", "metadata"}
_NOT_COMPARED = {*_NOT_PART_OF_A_TRANSCRIPT, "model", "model_was_named", "inputs"}


@dataclass(frozen=True)
class StoredTranscript:
    """Describes an earlier job that succeeded, and whose transcript and answers may be reused."""

    job_id: str
    etag: str
    spec: JobSpec
    answers: dict[str, dict[str, Any]]
    # The Unix time of the transcript's last correction, or 0 if it has had none.
    corrected_at: float = 0

    def answers_for(self, spec: JobSpec) -> dict[str, dict[str, Any]]:
        """Returns the stored answers to the questions that the new job asks in the same way."""
        same = [q.name for q in spec.questions or [] if q in (self.spec.questions or [])]
        # The usage is cleared, because it was counted for the job that produced the answer.
        return {n: self.answers[n] | {"usage": {}} for n in same if _holds(self.answers[n])}

    def does_all_of(self, spec: JobSpec) -> bool:
        """Says whether the stored result is exactly what the new job would produce."""
        same = (self.spec.questions, self.spec.metadata) == (spec.questions, spec.metadata)
        return same and len(self.answers_for(spec)) == len(spec.questions or [])


def _holds(answer: dict[str, Any]) -> bool:
    codes = [warning["code"] for warning in answer.get("warnings", [])]
    return "error" not in answer and WarningCode.OUTDATED_ANSWER not in codes


def find_transcripts(
    database: Database, owner: str, items: list[Item], job_specs: dict[int, JobSpec]
) -> dict[int, StoredTranscript]:
    """Returns, by item id, the owner's earlier job with the same object version and options.

    Among several, the one that was corrected last is chosen, and then that with the most answers.
    """
    wanted = [i for i in items if i.version and i.id in job_specs and job_specs[i.id].task != "ask"]
    if not wanted:
        return {}
    # Find the jobs by URI in a query of its own. In one query with the other conditions, the
    # planner may scan all of the owner's jobs.
    of_uris = select(JobRow.id).where(
        JobRow.uri_digests.has_any(array([digest(item.uri) for item in wanted]))
    )
    # Filter by start time too: one recording may have thousands of jobs, each for its own range.
    starts = {job_specs[item.id].start or 0 for item in wanted}
    has_a_wanted_start = func.coalesce(JobRow.spec["start"].as_float(), 0).in_(starts)
    found: dict[int, StoredTranscript] = {}
    with database.transaction() as connection:
        job_ids = connection.scalars(of_uris).all()
        if not job_ids:
            return {}
        rows = connection.execute(
            select(JobRow.id, JobRow.spec, _ANSWERS.label("answers"), ItemRow.uri, ItemRow.version)
            .add_columns(*MODEL_COLUMNS, JobRow.corrected_at)
            .join(ItemRow, ItemRow.job_id == JobRow.id)
            .where(JobRow.id == func.any(job_ids))
            .where(JobRow.owner == owner, JobRow.status == "succeeded", has_a_wanted_start)
            .order_by(JobRow.id.desc())
        ).all()
    by_version = defaultdict(list)
    for row in rows:
        by_version[row.uri, row.version, row.spec.get("start")].append(row)
    for item in wanted:
        spec = job_specs[item.id]
        if best := _best_of(by_version[item.uri, item.version, spec.start], spec):
            found[item.id] = best
    return found


def _best_of(jobs: list[Row[*tuple[Any, ...]]], spec: JobSpec) -> StoredTranscript | None:
    options, suitable = spec.model_dump(exclude=_NOT_COMPARED), []
    for job in jobs:
        earlier = JobSpec.model_validate(job.spec)
        has_model = has_suitable_model(job, spec.model, spec.model_was_named is not False)
        if has_model and earlier.model_dump(exclude=_NOT_COMPARED) == options:
            corrected_at = job.corrected_at.timestamp() if job.corrected_at else 0
            stored = StoredTranscript(job.id, job.version, earlier, job.answers or {}, corrected_at)
            # A question with `per` needs video frames, which the earlier job has not kept. So that
            # job can be reused only if it has already answered every such question.
            needing_frames = {question.name for question in spec.questions or [] if question.per}
            if needing_frames <= stored.answers_for(spec).keys():
                suitable.append(stored)
    return max(
        suitable,
        key=lambda s: (s.corrected_at, s.does_all_of(spec), len(s.answers_for(spec))),
        default=None,
    )


def still_stored(
    connection: Connection, transcripts: dict[int, StoredTranscript]
) -> dict[int, StoredTranscript]:
    """Returns the transcripts whose jobs still exist, and locks those jobs against erasure."""
    if not transcripts:
        return {}
    jobs = select(JobRow.id).where(JobRow.id.in_([each.job_id for each in transcripts.values()]))
    kept = set(
        connection.scalars(jobs.with_for_update(read=True, key_share=True, skip_locked=True))
    )
    return {item: each for item, each in transcripts.items() if each.job_id in kept}


def start_from_transcript(
    connection: Connection, job: Row[Any], spec: JobSpec, stored: StoredTranscript
) -> None:
    """Takes a new job straight to its questions. With none to ask, a worker only finishes it."""
    earlier = aliased(JobRow)
    transcript = select(earlier.result).where(earlier.id == stored.job_id).scalar_subquery()
    questions, answers = spec.questions or [], stored.answers_for(spec)
    insert_questions(connection, job, transcript, stored.etag, questions, answers, is_reused=True)
    seconds = select(earlier.media_seconds).where(earlier.id == stored.job_id).scalar_subquery()
    first = aliased(JobRow)
    first_job = (
        select(first.id)
        .join(earlier, earlier.erased_with == first.id)
        .where(earlier.id == stored.job_id)
        .scalar_subquery()
    )
    values: dict[str, Any] = {
        # The new job is erased whenever the job in `erased_with` is. If it reuses no answers, point
        # at the job that first made the transcript, so that erasing a rerun in between does not
        # erase the new job too.
        "erased_with": stored.job_id if answers else func.coalesce(first_job, stored.job_id),
        "corrected_at": select(earlier.corrected_at).filter_by(id=stored.job_id).scalar_subquery(),
        "counted_seconds": func.round(cast(func.coalesce(seconds, 0), Numeric), 3),
    }
    is_main_step = (StepRow.job_id == job.id, StepRow.number == MAIN_STEP)
    if len(answers) < len(spec.later_models):
        connection.execute(delete(StepRow).where(*is_main_step))
        values |= {"status": "running", "started_at": now(), "attempts": 1}
    else:
        connection.execute(update(StepRow).where(*is_main_step).values(kind="join"))
    change_job(connection, JobRow.id == job.id, "transcript_reused", **values)
