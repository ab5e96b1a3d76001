import pytest

from tests.chaos import production
from tests.chaos.run import run

pytestmark = pytest.mark.lengthy


def test_every_job_survives_one_of_each_fault():
    assert run(jobs=270, seed=1) == []


@pytest.mark.slow
def test_every_job_and_call_survives_failovers_throttling_and_rolling_restarts():
    assert production.run(seed=1) == []


@pytest.mark.slow
def test_the_checker_notices_when_fencing_is_off():
    problems = run(jobs=60, seed=1, sabotage="fencing", faults=["freeze_worker"])
    assert any("ended 2 times" in problem for problem in problems)


@pytest.mark.slow
def test_the_checker_notices_when_rescuing_is_off():
    problems = run(jobs=60, seed=1, sabotage="rescuing", faults=["kill_worker"], settle_seconds=15)
    assert any("ended 0 times, and is running" in problem for problem in problems)
