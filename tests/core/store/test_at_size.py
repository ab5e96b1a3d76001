"""What a call costs Postgres does not grow with the backlog. Rows are counted, not seconds."""

import pytest

from omnispool.errors import Refusal
from omnispool.ids import new_api_secret, new_id
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobSpec
from omnispool.store import expiry, keys
from omnispool.store.erasure.ingestions import hidden_ingestions, remove_next_part
from omnispool.store.erasure.jobs import erase_jobs
from omnispool.store.ingestions import controls, records
from omnispool.store.ingestions.items import next_items
from omnispool.store.jobs import leases, transitions
from omnispool.store.jobs.submissions import create_job
from omnispool.store.jobs.turns import waiting_lines
from tests.support.databases import (
    add_main_steps,
    counting_work,
    insert_items,
    insert_jobs,
    insert_rows,
    sql,
)

pytestmark = pytest.mark.lengthy

MANY = 5000
SPEC = JobSpec(task="transcribe", model="m", inputs=[])


@pytest.fixture
def key(empty):
    return keys.create_key(empty, new_api_secret(), "team", sources=["s3://media/"])


@pytest.fixture
def ingestion(empty, key):
    """It ended long ago, with every job failed."""
    ingestion = records.create_ingestion(empty, IngestionRequest(source="s3://media/"), key, None)
    sql(empty, "UPDATE ingestions SET status = 'completed', finished_at = '2020-01-01'")
    failed = {"ingestion_id": f"'{ingestion.id}'", "error_code": "'timeout'"}
    insert_jobs(empty, MANY, status="'failed'", finished_at="now()", **failed)
    insert_items(empty, MANY, state="'failed'", **failed)
    return ingestion


def test_the_backlog_limit_is_exact_without_counting_the_backlog(cluster, empty, key):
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
    controls.retry_job(empty, cluster.settings, "job_1", key)
    assert not is_accepted()
    transitions.cancel(empty, "job_1", None)
    erase_jobs(empty, ["job_1", "job_2"])
    assert [is_accepted(), is_accepted(), is_accepted()] == [True, True, False]


def test_choosing_whose_turn_it_is_reads_only_the_head_of_each_line(empty):
    insert_jobs(empty, MANY, owner="'owner ' || n % 5")
    add_main_steps(empty)
    with counting_work(empty) as work:
        for _ in range(15):  # by when psycopg has prepared the statements, and plans change
            lines = waiting_lines(empty, "m")
            (claim,) = leases.claim_first_of(empty, lines[-1], 1, "worker", 60)
            assert claim.owner == "owner 4"
    assert len(lines) == 5
    assert work.rows_read < 15 * 30


def test_retrying_one_job_of_an_ingestion_reads_none_of_its_other_items(
    cluster, empty, key, ingestion
):
    with counting_work(empty) as work:
        controls.retry_job(empty, cluster.settings, "job_77", key)
    assert sql(empty, "SELECT job_id FROM ingestion_items WHERE state = 'active'") == [("job_77",)]
    assert work.rows_read < 100


def test_expiry_changes_a_bounded_number_of_rows_in_each_transaction(empty, ingestion):
    old_keys = {"key_digest": "n", "request_digest": "n", "resource_id": "n"}
    insert_rows(
        empty, "idempotency_keys", MANY, owner="'team'", created_at="'2020-01-01'", **old_keys
    )
    with counting_work(empty) as work:
        expiry.forget_bookkeeping(empty)
        expiry.hide_old_ingestions(empty, days=30, limit=10)
        while remove_next_part(empty, ingestion.id) is not None:
            pass
    assert max(work.rows_changed) < MANY / 2
    for table in ("idempotency_keys", "ingestions", "ingestion_items"):
        assert sql(empty, f"SELECT FROM {table}") == []
    assert sql(empty, "SELECT count(*), count(ingestion_id) FROM jobs") == [(MANY, 0)]


def test_an_ingestion_that_is_half_removed_is_hidden_and_its_jobs_can_still_be_retried(
    cluster, empty, key, ingestion
):
    expiry.hide_old_ingestions(empty, days=30, limit=10)
    with pytest.raises(Refusal, match="no ingestion"):
        controls.retry(empty, cluster.settings, ingestion.id, key)
    controls.retry_job(empty, cluster.settings, "job_1", key)
    assert hidden_ingestions(empty) == [ingestion.id]


def test_feeding_reads_only_the_head_of_each_models_line(empty, key):
    request = IngestionRequest(manifest="s3://media/rows.csv")
    spec = IngestionSpec(records.create_ingestion(empty, request, key, None).id, "team", request)
    pending = {"ingestion_id": f"'{spec.id}'", "state": "'pending'", "job_id": "NULL"}
    insert_items(empty, MANY, models="CASE WHEN n < 4990 THEN 'idle' ELSE 'busy' END", **pending)
    with counting_work(empty) as work:
        for _ in range(15):
            items = next_items(empty, spec, lambda _model: 3, 100)
    assert [item.models for item in items] == ["idle"] * 3 + ["busy"] * 3
    assert work.rows_read < 15 * 30
