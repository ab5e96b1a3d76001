from concurrent.futures import ThreadPoolExecutor

import pytest

from omnispool.errors import Code, PermanentFault
from omnispool.store.jobs import leases, steps, transitions
from omnispool.store.jobs.checkpoints import Advance, save_advance
from omnispool.store.jobs.queries import get_job
from omnispool.store.jobs.segments import Place, SegmentBatch, read_so_far
from tests.support.claims import claim_job
from tests.support.databases import insert_jobs, sql

JOB = "job_1"


@pytest.fixture
def parent(empty):
    insert_jobs(empty, 1)
    return claim_job(empty, JOB, "planner", 60)


def split(database, parent, count):
    """Returns a claim of each step."""
    tickets = [
        steps.add_step(database, parent.lease, number, {"n": number}, 1 / count, number)[0]
        for number in range(1, count + 1)
    ]
    return [claim_job(database, ticket.job_id, "worker", 60) for ticket in tickets]


def save(database, claim, number, *texts, is_last=False):
    batch = SegmentBatch(number, [{"text": text} for text in texts], is_last)
    save_advance(database, claim.lease, Advance(batches=[batch]), 60)


def text_so_far(database):
    place, texts = Place(), ""
    while True:
        read = read_so_far(database, JOB, None, place)
        place, texts = read.next_place, texts + "".join(each["text"] for each in read.segments)
        if not read.has_more:
            return texts, read.edition


def test_of_steps_that_end_at_once_exactly_one_takes_the_job(empty, parent):
    claims = split(empty, parent, 8)
    assert steps.wait_for_steps(empty, parent.lease)
    assert leases.renew(empty, [parent.lease], 60) == {parent.lease}
    with ThreadPoolExecutor(8) as pool:
        (taken,) = filter(None, pool.map(lambda c: steps.end_step(empty, c, {}, 60), claims))
    assert taken.lease.job_id == JOB
    assert not steps.wait_for_steps(empty, taken.lease)
    assert steps.end_step(empty, claims[0], {}, 60) is None


def test_steps_that_end_while_the_job_is_planned_leave_it_to_its_planner(empty, parent):
    assert [steps.end_step(empty, c, {}, 60) for c in split(empty, parent, 2)] == [None] * 2
    assert not steps.wait_for_steps(empty, parent.lease)


def test_a_step_that_fails_ends_its_job_and_stops_the_others(empty, parent):
    first, second = split(empty, parent, 2)
    transitions.fail(empty, second.lease, PermanentFault(Code.ENGINE_ERROR, "Broken."))
    assert get_job(empty, JOB, None).error.message == "Broken."
    assert leases.find_lost(empty, [parent.lease, first.lease]) == {parent.lease, first.lease}
    assert steps.add_step(empty, parent.lease, 3, {}, 0, 0) == []


def test_a_job_is_not_left_waiting_for_a_step_that_an_older_scheduler_failed(empty, parent):
    split(empty, parent, 1)
    steps.wait_for_steps(empty, parent.lease)
    transitions.requeue_abandoned(empty)
    assert get_job(empty, JOB, None).status == "running"
    sql(
        empty,
        "UPDATE jobs SET status = 'failed', error_code = 'worker_lost', error_message = 'Gone.', "
        "finished_at = now(), lease_expires_at = NULL WHERE parent_id IS NOT NULL",
    )
    transitions.requeue_abandoned(empty)
    with pytest.raises(PermanentFault, match="Gone"):
        steps.wait_for_steps(empty, claim_job(empty, JOB, "worker", 60).lease)


def test_the_first_proposal_is_what_all_steps_get(empty, parent):
    proposals = [None, "es", "en", None]
    assert [steps.agree(empty, JOB, "language", each) for each in proposals] == [None] + ["es"] * 3


def test_a_later_steps_text_waits_for_the_last_of_the_step_before(empty, parent):
    first, second = split(empty, parent, 2)
    save(empty, second, 0, "c")
    save(empty, first, 0, "a")
    assert text_so_far(empty) == ("a", 0)
    save(empty, first, 1, "b", is_last=True)
    assert text_so_far(empty) == ("abc", 0)


def test_text_that_is_given_again_is_withdrawn_only_if_it_differs(empty, parent):
    for number, text in [*enumerate("abc"), (0, "a")]:
        save(empty, parent, number, text)
    assert text_so_far(empty) == ("abc", 0)
    save(empty, parent, 1, "x")
    assert text_so_far(empty) == ("ax", 1)
