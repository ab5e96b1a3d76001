"""What one step costs Postgres does not grow with the backlog. Rows are counted, not seconds."""

import pytest

from omnispool.errors import Refusal
from omnispool.ids import new_api_secret, new_id
from omnispool.queue.publisher import Lane
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobSpec
from omnispool.store import expiry, keys
from omnispool.store.ingestions import controls, records
from omnispool.store.jobs import leases, transitions
from omnispool.store.jobs.submissions import create_job
from omnispool.store.jobs.turns import waiting_lines
from tests.support.databases import counting_work, insert_items, insert_jobs, insert_rows, sql

MANY = 5000
SPEC = JobSpec(task="transcribe", model="m", inputs=[])


@pytest.fixture
def key(empty):
    return keys.create_key(empty, new_api_secret(), "team")


@pytest.fixture
def ingestion(empty, key):
    """It ended long ago, with every job failed."""
    ingestion = records.create_ingestion(empty, IngestionRequest(source="s3://media/"), key, None)
    sql(empty, "UPDATE all_ingestions SET status = 'completed', finished_at = '2020-01-01'")
    failed = {"ingestion_id": f"'{ingestion.id}'", "error_code": "'timeout'"}
    insert_jobs(empty, MANY, status="'failed'", finished_at="now()", **failed)
    insert_items(empty, MANY, state="'failed'", **failed)
    return ingestion


def test_the_backlog_limit_is_exact_without_counting_the_backlog(empty, key):
    def is_accepted():
        try:
            create_job(empty, new_id("job"), SPEC, key, max_backlog=MANY + 1)
        except Refusal:
            return False
        return True

    insert_jobs(empty, MANY, key_id=f"'{key.id}'")
    with counting_work(empty) as work:
        assert [is_accepted(), is_accepted()] == [True, False]
    assert work.rows_read < 100

    transitions.cancel(empty, "job_1", None)
    controls.retry_job(empty, "job_1", None)
    assert not is_accepted()
    transitions.cancel(empty, "job_1", None)
    transitions.erase(empty, ["job_1", "job_2"])
    assert [is_accepted(), is_accepted(), is_accepted()] == [True, True, False]


def test_choosing_whose_turn_it_is_reads_only_the_head_of_each_line(empty):
    insert_jobs(empty, MANY, owner="'owner ' || n % 5", published_at="now()")
    with counting_work(empty) as work:
        for _ in range(15):  # by when psycopg has prepared the statements, and plans change
            lines = waiting_lines(empty, Lane("m", "normal"))
            (claim,) = leases.claim_first_of(empty, lines[-1], 1, "worker", 60)
            assert claim.owner == "owner 4"
    assert len(lines) == 5
    assert work.rows_read < 15 * 30


def test_retrying_one_job_of_an_ingestion_reads_none_of_its_other_items(empty, ingestion):
    with counting_work(empty) as work:
        controls.retry_job(empty, "job_77", None)
    assert sql(empty, "SELECT job_id FROM ingestion_items WHERE state = 'active'") == [("job_77",)]
    assert work.rows_read < 100


def test_expiry_changes_a_bounded_number_of_rows_in_each_transaction(empty, ingestion):
    old_keys = {"key_digest": "n", "request_digest": "n", "resource_id": "n"}
    insert_rows(
        empty, "idempotency_keys", MANY, owner="'team'", created_at="'2020-01-01'", **old_keys
    )
    with counting_work(empty) as work:
        expiry.forget_bookkeeping(empty)
        expiry.forget_ingestions(empty, days=30)
    assert max(work.rows_changed) < MANY / 2
    for table in ("idempotency_keys", "all_ingestions", "ingestion_items"):
        assert sql(empty, f"SELECT FROM {table}") == []
    assert sql(empty, "SELECT count(*), count(ingestion_id) FROM jobs") == [(MANY, 0)]


def test_an_ingestion_whose_expiry_was_interrupted_is_hidden_and_then_removed(
    empty, ingestion, monkeypatch
):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(expiry, "_in_batches", die)
        expiry.forget_ingestions(empty, days=30)
    with pytest.raises(Refusal, match="no ingestion"):
        controls.retry(empty, ingestion.id, None)
    controls.retry_job(empty, "job_1", None)
    expiry.forget_ingestions(empty, days=100_000)
    assert sql(empty, "SELECT FROM all_ingestions") == []
