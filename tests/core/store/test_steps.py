import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.requests import Question
from omnispool.store.jobs import leases, steps, transitions
from omnispool.store.jobs.checkpoints import Advance, get_or_set_shared_value, save_advance
from omnispool.store.jobs.queries import get_job
from omnispool.store.jobs.question_steps import load_answers, queue_questions
from omnispool.store.jobs.segments import Place, SegmentBatch, read_so_far
from tests.support.claims import claim_job
from tests.support.databases import add_main_steps, insert_jobs, sql

JOB = "job_1"


@pytest.fixture
def parent(empty):
    insert_jobs(empty, 1)
    add_main_steps(empty)
    return claim_job(empty, JOB, "planner", 60)


def split(database, parent, count):
    """Returns a claim of each step."""
    numbers = range(1, count + 1)
    for number in numbers:
        steps.add_stretch(database, parent.lease, number, {"n": number}, 1 / count, number)
    return [claim_job(database, JOB, "worker", 60, number) for number in numbers]


def save(database, claim, number, *texts, is_last=False):
    batch = SegmentBatch(number, [{"text": text} for text in texts], is_last)
    save_advance(database, claim.lease, Advance(batches=[batch]), 60)


def text_so_far(database):
    place, texts = Place(), ""
    while True:
        read = read_so_far(database, JOB, None, place)
        place, texts = read.next_place, texts + "".join(each["text"] for each in read.segments)
        if not read.has_more:
            return texts, read.reset_count


def test_of_steps_that_end_at_once_exactly_one_takes_the_job(empty, parent):
    claims = split(empty, parent, 8)
    assert steps.wait_for_children(empty, parent.lease)
    assert leases.renew(empty, [parent.lease], 60) == {parent.lease}
    with ThreadPoolExecutor(8) as pool:
        (taken,) = filter(None, pool.map(lambda c: steps.finish_child(empty, c, {}, 60), claims))
    assert (taken.kind, taken.lease.number, taken.attempt) == ("join", 2, 1)
    assert not steps.wait_for_children(empty, taken.lease)
    assert steps.finish_child(empty, claims[0], {}, 60) is None


def test_steps_that_end_while_the_job_is_planned_leave_it_to_its_planner(empty, parent):
    assert [steps.finish_child(empty, c, {}, 60) for c in split(empty, parent, 2)] == [None] * 2
    assert not steps.wait_for_children(empty, parent.lease)


def test_a_step_that_fails_ends_its_job_and_stops_the_others(empty, parent):
    first, second = split(empty, parent, 2)
    transitions.fail(empty, second.lease, PermanentFault(Code.ENGINE_ERROR, "Broken."))
    assert get_job(empty, JOB, None).error.message == "Broken."
    assert leases.find_lost(empty, [parent.lease, first.lease]) == {parent.lease, first.lease}
    steps.add_stretch(empty, parent.lease, 3, {}, 0, 0)
    assert len(steps.load_stretches(empty, JOB)) == 2


def test_a_job_goes_on_when_its_last_question_has_used_up_its_attempts(cluster, empty, parent):
    question = Question(name="q", prompt="Why?", model="text")
    transcript = {"duration": 1, "usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    queue_questions(empty, parent.lease, transcript, None, [question])
    assert steps.wait_for_children(empty, parent.lease)
    claim_job(empty, JOB, "lost", -1, step=1)
    last_attempt = cluster.settings_with(max_attempts=1, lease_seconds=0.01)
    assert transitions.rescue_expired(empty, last_attempt) == 1

    join = claim_job(empty, JOB, "worker", 60)
    assert (join.kind, join.attempt, join.lease.number) == ("join", 1, 2)
    assert not steps.wait_for_children(empty, join.lease)
    assert load_answers(empty, JOB)["q"].error.code == "worker_lost"


def test_a_step_does_not_copy_its_jobs_request(empty):
    spec = {"task": "transcribe", "model": "m", "inputs": [], "hint": "rare words " * 50}
    insert_jobs(empty, 1, spec=f"'{json.dumps(spec)}'")
    add_main_steps(empty)
    (child,) = split(empty, claim_job(empty, JOB, "planner", 60), 1)
    assert child.spec.hint.startswith("rare words")
    assert sql(empty, "SELECT FROM steps WHERE CAST(steps AS text) LIKE '%rare words%'") == []


def test_a_lease_of_a_discarded_step_does_not_fit_the_step_that_replaces_it(empty, parent):
    (stale,) = split(empty, parent, 1)
    steps.discard_earlier_work(empty, parent.lease)
    (fresh,) = split(empty, parent, 1)
    assert stale.lease.number == fresh.lease.number
    steps.finish_child(empty, stale, {"by": "stale"}, 60)
    assert steps.load_output(empty, JOB, 1) is None


def test_the_first_proposal_is_what_all_steps_get(empty, parent):
    proposals = [None, "es", "en", None]
    assert [get_or_set_shared_value(empty, JOB, "language", each) for each in proposals] == [
        None
    ] + ["es"] * 3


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
