import asyncio

from omnispool.schemas.requests import JobSpec
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.statistics import backlogs
from omnispool.store.workers import WorkerDetails, WorkerReport, report_worker
from omnispool_worker.pipeline.splitter import Splitter
from tests.support.databases import add_main_steps, insert_jobs, insert_rows, sql

LARGE = 10**8


def least_seconds(
    cluster, database, device="cpu", size=LARGE, priority="normal", replacements=None, **settings
):
    options = {"priority": priority, "replacements": replacements}
    spec = JobSpec(task="transcribe", model="m", inputs=[], **options)
    claim = Claim(Lease("job", 1, 1), spec, "team")
    settings = cluster.settings.model_copy(update={"split": "auto"} | settings)
    splitter = Splitter(settings, database, None, None, device, claim)
    splitting = asyncio.run(splitter.splitting(size))
    return splitting and splitting.least_seconds


def test_a_recording_is_split_when_that_finishes_it_sooner(cluster, empty):
    def ready(name):
        report_worker(empty, WorkerReport(name, "m", "ready", WorkerDetails()))

    ready("one")
    assert least_seconds(cluster, empty) == 3600
    assert least_seconds(cluster, empty, "cuda") == 480
    ready("other")
    assert least_seconds(cluster, empty) == 480
    assert least_seconds(cluster, empty, size=200_000) is None
    assert least_seconds(cluster, empty, split="never") is None

    insert_jobs(empty, 4)
    add_main_steps(empty)
    assert least_seconds(cluster, empty) is None
    assert least_seconds(cluster, empty, priority="high") == 480
    assert least_seconds(cluster, empty, split="always") == 240
    sql(empty, "UPDATE steps SET kind = 'stretch', number = 1")
    assert least_seconds(cluster, empty) is None


def test_the_load_does_not_decide_whether_a_phrase_is_replaced(cluster, empty):
    words = {"um": "", "Dr.": "Doctor", "metformine": "metformin tablets"}
    assert least_seconds(cluster, empty, replacements=words) == 3600
    for phrase in ("met forming", "follow-up", "东京"):
        assert least_seconds(cluster, empty, replacements=words | {phrase: "x"}) is None
    assert least_seconds(cluster, empty, replacements={"met forming": "x"}, split="always") == 240


def test_jobs_that_wait_for_their_questions_are_no_work_for_the_speech_model(cluster, empty):
    insert_jobs(empty, 4, started_at="now() - interval '20 s'", expected_seconds="600")
    add_main_steps(empty)
    sql(empty, "UPDATE jobs SET status = 'running'")
    sql(empty, "UPDATE steps SET kind = 'stretch', number = 1")
    sql(empty, "UPDATE steps SET status = 'running', lease_expires_at = now(), worker = 'w'")
    assert least_seconds(cluster, empty) is None
    waiting_for_stretches = backlogs(empty)["m"]
    assert (waiting_for_stretches.running, waiting_for_stretches.pace.media_seconds_left) == (
        4,
        2400,
    )

    insert_rows(empty, "pending_transcripts", 4, job_id="'job_' || n", transcript="'{}'", run="1")
    sql(empty, "UPDATE steps SET status = 'queued', lease_expires_at = NULL")
    sql(empty, "UPDATE steps SET kind = 'question', model = 'text'")
    assert least_seconds(cluster, empty) == 3600
    speech, text = (backlogs(empty)[model] for model in ("m", "text"))
    assert (speech.running, speech.pace.media_seconds_left, text.queued_steps) == (0, 0, 4)
    assert speech.pace.jobs_a_minute > 0, "their transcripts count as work that was done"
