"""A long recording's result is loaded only where it is needed, and rendered once."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from omnispool.formats.table import render
from omnispool.ids import new_api_secret
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.store import keys
from omnispool.store.ingestions import items, records
from omnispool.store.ingestions.outcomes import outcomes
from omnispool.store.jobs import queries, transitions
from tests.support.claims import claim_job
from tests.support.databases import insert_items, insert_jobs, sql
from tests.support.results import long_result, replace_result

pytestmark = pytest.mark.lengthy

RESULT = long_result(hours=4)
RESULT_BYTES = len(RESULT.model_dump_json())


@pytest.fixture
def job(cluster, submit):
    job = submit(model="unhosted")
    lease = claim_job(cluster.database, job.id, "worker", 60).lease
    assert transitions.succeed(cluster.database, lease, RESULT)
    return job


def test_it_comes_whole_in_each_form(cluster, job):
    assert cluster.client.get(job.id).result == RESULT
    for name in ("json", "txt", "srt", "vtt"):
        assert cluster.client.result(job.id, name).encode() == render(RESULT, name)
    browser = cluster.http_as(None)
    browser.post("/dashboard/sign-in", data={"key": cluster.key})
    assert browser.get(f"/dashboard/jobs/{job.id}").text.count("data-start") == len(RESULT.segments)


def test_it_is_rendered_once_and_not_by_the_apis_own_process(cluster, job):
    path = f"/v1/jobs/{job.id}/result?format=srt"
    with ThreadPoolExecutor(8) as pool:
        (first,) = set(pool.map(lambda _: cluster.http.get(path).content, range(8)))
    helpers = psutil.Process(cluster.api.process.pid).children()
    assert helpers
    assert all(helper.nice() > psutil.Process().nice() for helper in helpers)
    replace_result(cluster, job.id, long_result(hours=0.01))  # which a second rendering would show
    assert cluster.http.get(path).content == first


def test_what_is_kept_is_shown_to_no_other_owner_and_not_after_a_delete(cluster, job):
    path = f"/v1/jobs/{job.id}/result"
    assert cluster.http.get(path).status_code == 200
    assert cluster.http_as(cluster.new_key("stranger")[0]).get(path).status_code == 404
    cluster.client.delete(job.id)
    assert cluster.http.get(path).status_code == 404


def most_bytes_held(call):
    call()  # so that what is cached the first time is not counted
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def ingestion(empty):
    """With 30 items whose jobs have each succeeded with a large result."""
    key = keys.create_key(empty, new_api_secret(), "team")
    ingestion = records.create_ingestion(empty, IngestionRequest(source="s3://media/"), key, None)
    insert_jobs(empty, 30, status="'succeeded'", finished_at="now()", result="'{}'")
    sql(empty, "UPDATE jobs SET result = CAST(:result AS json)", result=RESULT.model_dump_json())
    insert_items(empty, 30, ingestion_id=f"'{ingestion.id}'", state="'active'")
    return ingestion


def test_reading_a_job_and_collecting_it_load_no_result(empty, ingestion):
    ((spec, _),) = items.ingestions_with_work(empty)
    assert most_bytes_held(lambda: queries.get_job(empty, "job_1", None)) < RESULT_BYTES / 4
    assert most_bytes_held(lambda: items.ended_items(empty, spec, 200)) < RESULT_BYTES / 4


def test_an_export_holds_a_few_texts_at_a_time(empty, ingestion):
    def export():
        rows = (outcome for page in outcomes(empty, ingestion) for outcome in page)
        assert sum(outcome.text == RESULT.text for outcome in rows) == 30

    sql(empty, "UPDATE ingestion_items SET state = 'succeeded'")
    assert most_bytes_held(export) < 10 * RESULT_BYTES
