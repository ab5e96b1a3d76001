import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from omnispool.errors import Code, Outage, TransientFault
from omnispool.queue.publisher import queue_name
from omnispool.schemas.results import Result
from omnispool.store.jobs import leases, transitions
from omnispool.store.jobs.checkpoints import Advance, load_checkpoints, save_advance
from omnispool.store.jobs.turns import waiting_lines
from omnispool.store.tables import JobRow
from tests.support.claims import claim_job, end_pauses
from tests.support.cluster import eventually

FAULT = TransientFault(Code.ENGINE_ERROR, "bad \0 luck at https://host/a?signature=secret")


def result(text):
    return Result(text=text, duration=1, inputs=[])


@pytest.fixture
def claim(cluster, submit):
    return claim_job(cluster.database, submit(model="unhosted").id, "first", 60)


def test_one_of_many_claims_wins(cluster, submit):
    job = submit(model="unhosted")
    with ThreadPoolExecutor(8) as pool:
        claims = pool.map(lambda n: claim_job(cluster.database, job.id, f"w{n}", 60), range(8))
    assert len([claim for claim in claims if claim]) == 1


def test_a_stale_lease_changes_nothing(cluster, claim):
    database, stale = cluster.database, claim.lease
    leases.renew(database, [stale], -1)
    fresh = eventually(lambda: claim_job(database, stale.job_id, "second", 60)).lease
    before = cluster.client.get(stale.job_id), cluster.client.events(stale.job_id)

    assert leases.renew(database, [stale, fresh], 60) == {stale}
    assert not transitions.succeed(database, stale, result("stale"))
    transitions.fail(database, stale, FAULT)
    transitions.retry_later(database, claim, FAULT, cluster.settings)
    transitions.hand_back(database, stale, FAULT)
    save_advance(database, stale, Advance(0.5, {"window": {}}), 60)

    assert (cluster.client.get(stale.job_id), cluster.client.events(stale.job_id)) == before
    assert load_checkpoints(database, stale) == {}
    assert before[1][2].error.code == "worker_lost"
    assert transitions.succeed(database, fresh, result("fresh"))
    assert transitions.succeed(database, fresh, result("fresh")), "a repeat after a lost reply"
    assert cluster.client.get(stale.job_id).result.text == "fresh"


def test_a_lease_is_written_only_once_a_tenth_of_it_is_used(cluster, claim):
    def expiry_after_renewing(seconds):
        assert leases.renew(cluster.database, [claim.lease], seconds) == set()
        query = "SELECT lease_expires_at FROM steps WHERE job_id = :id"
        return cluster.sql(query, id=claim.lease.job_id)[0][0]

    first = expiry_after_renewing(1000)
    assert expiry_after_renewing(1050) == first
    assert 200 <= (expiry_after_renewing(1200) - first).total_seconds() < 260


def test_a_checkpoint_renews_the_lease(cluster, claim):
    save_advance(cluster.database, claim.lease, Advance(0.5, {"window": {}}), 1000)
    query = "SELECT lease_expires_at - now() FROM steps WHERE job_id = :id"
    assert cluster.sql(query, id=claim.lease.job_id)[0][0].total_seconds() > 900


def test_a_checkpoint_that_knows_no_length_keeps_the_one_that_was_known(cluster, claim):
    for advance in (Advance(0.1, expected_seconds=600), Advance(0.2)):
        save_advance(cluster.database, claim.lease, advance, 60)
    query = "SELECT expected_seconds FROM jobs WHERE id = :id"
    assert cluster.sql(query, id=claim.lease.job_id)[0][0] == 600


def test_handing_back_counts_as_no_attempt_yet_the_lease_rises(cluster, claim):
    transitions.hand_back(cluster.database, claim.lease, Outage("down"), pause_seconds=0)
    assert cluster.client.get(claim.lease.job_id).attempts == 0
    again = claim_job(cluster.database, claim.lease.job_id, "second", 60)
    assert (again.attempt, again.lease.number) == (1, 2)


def test_an_error_is_stored_without_nul_or_signature(cluster, claim):
    transitions.fail(cluster.database, claim.lease, FAULT)
    message = cluster.client.get(claim.lease.job_id).error.message
    assert message == "bad \ufffd luck at https://host/a?[redacted]"


def test_postgres_itself_refuses_a_success_without_a_result(cluster, claim):
    with pytest.raises(IntegrityError, match="success_has_result"):
        cluster.sql(
            "UPDATE jobs SET status = 'succeeded', finished_at = now() WHERE id = :id",
            id=claim.lease.job_id,
        )


def test_a_backlog_has_one_message_and_a_lost_one_is_sent_again(cluster, submit):
    for _ in range(3):
        submit(model="whisper-small")
    queue = queue_name("whisper-small")
    assert 1 <= cluster.redis.llen(queue) <= 2, "the API and the scheduler may send at once"
    cluster.redis.delete(queue)
    eventually(lambda: cluster.redis.llen(queue) == 1)


def test_a_step_is_not_claimed_before_its_pause_is_over(cluster, claim):
    job_id = claim.lease.job_id
    transitions.hand_back(cluster.database, claim.lease, Outage("down"), pause_seconds=600)
    assert claim_job(cluster.database, job_id, "second", 60) is None
    end_pauses(cluster.database, job_id)
    assert claim_job(cluster.database, job_id, "second", 60)


def test_a_retry_counts_its_leases_on_from_the_run_before(cluster, claim):
    job_id = claim.lease.job_id
    cluster.client.cancel(job_id)
    cluster.client.retry(job_id)
    again = claim_job(cluster.database, job_id, "second", 60)
    assert (again.run, again.attempt, again.lease.number) == (2, 1, 2)
    assert not transitions.succeed(cluster.database, claim.lease, result("stale"))


def test_batches_of_claims_take_the_oldest_jobs_and_none_twice(cluster, submit):
    client = cluster.client_of(owner := f"batches-{uuid.uuid4()}")
    uri = submit(model="unhosted").inputs[0].uri
    jobs = [client.submit(uri, model="unhosted").id for _ in range(14)]
    lines = waiting_lines(cluster.database, "unhosted")
    (line,) = [line for line in lines if line.owner == owner]

    def claim_four(worker):
        claims = leases.claim_first_of(cluster.database, line, 4, worker, 60)
        return [claim.lease.job_id for claim in claims]

    assert sorted(claim_four("first")) == jobs[:4]
    with ThreadPoolExecutor(4) as pool:
        assert sorted(chain(*pool.map(claim_four, "abcd"))) == jobs[4:]
    assert {len(client.events(job)) for job in jobs} == {2}


def test_results_committed_together_leave_out_a_stale_lease_and_wait_for_no_row(cluster, submit):
    database = cluster.database
    leases = [claim_job(database, submit(model="unhosted").id, "w", 60).lease for _ in range(4)]
    cluster.client.cancel(leases[2].job_id)
    with database.transaction() as other:
        other.execute(select(JobRow.id).filter_by(id=leases[3].job_id).with_for_update())
        done = transitions.succeed_together(database, {one: result(one.job_id) for one in leases})
    assert done == set(leases[:2])
    jobs = [cluster.client.get(lease.job_id) for lease in leases]
    assert [job.status for job in jobs] == ["succeeded", "succeeded", "cancelled", "running"]
    assert [job.result.text for job in jobs[:2]] == [job.id for job in jobs[:2]]
