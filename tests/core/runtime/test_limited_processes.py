import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from omnispool.runtime import limited_processes
from omnispool.runtime.limited_processes import (
    MAX_LIMITED_PROCESSES,
    Limits,
    OverLimit,
    call_in_limited_process,
)
from omnispool.runtime.processes import is_alive
from tests.support import limited_work
from tests.support.cluster import ROOT, eventually

LIMITS = Limits(cpu_seconds=0.5, memory_bytes=100_000_000)


@pytest.fixture(autouse=True)
def importable_work(monkeypatch):
    """Ends the processes that other tests left idle, which may not find `limited_work`."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    limited_processes._pool.close()


def test_a_process_is_reused_and_has_none_of_our_secrets(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert call_in_limited_process(LIMITS, os.getenv, "AWS_SECRET_ACCESS_KEY") is None
    assert (
        call_in_limited_process(LIMITS, os.getpid)
        == call_in_limited_process(LIMITS, os.getpid)
        != os.getpid()
    )


@pytest.mark.parametrize(
    ("work", "error"),
    [
        (limited_work.spin, OverLimit),
        (limited_work.allocate, OverLimit),
        (limited_work.fail, RuntimeError),
    ],
)
def test_a_failed_call_costs_only_its_own_process(work, error):
    before = call_in_limited_process(LIMITS, os.getpid)
    with pytest.raises(error):
        call_in_limited_process(LIMITS, work)
    assert not psutil.pid_exists(before)
    assert call_in_limited_process(LIMITS, os.getpid) != before


def test_a_process_that_died_while_idle_is_replaced():
    process = psutil.Process(call_in_limited_process(LIMITS, os.getpid))
    process.send_signal(signal.SIGKILL)
    eventually(lambda: not is_alive(process))
    assert call_in_limited_process(LIMITS, os.getpid) != process.pid


def test_threads_get_their_own_large_answers_from_a_bounded_number_of_processes():
    sent = [bytes([number]) * 1_000_000 for number in range(3 * MAX_LIMITED_PROCESSES)]
    with ThreadPoolExecutor(len(sent)) as threads:
        answers = list(
            threads.map(lambda one: call_in_limited_process(LIMITS, limited_work.echo, one), sent)
        )
    assert [data for _, data in answers] == sent
    assert len({pid for pid, _ in answers}) <= MAX_LIMITED_PROCESSES


def test_a_blocked_call_is_killed_though_it_uses_no_cpu_time(monkeypatch):
    before = psutil.Process(call_in_limited_process(LIMITS, os.getpid))
    monkeypatch.setattr(limited_processes, "_EXTRA_STALL_SECONDS", 0)
    with pytest.raises(RuntimeError, match="hung"):
        call_in_limited_process(LIMITS, signal.pause)
    eventually(lambda: not is_alive(before))
