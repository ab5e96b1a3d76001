from collections import Counter

import pytest

from omnispool.store.statistics import Backlog
from omnispool.store.workers import WorkerDetails, WorkerReport
from omnispool_api.dashboard.diagnosis import diagnose


def worker(state, ready_seconds=600):
    details = WorkerDetails(slots=8, error="No GPU.", ready_seconds=ready_seconds)
    return WorkerReport("w", "m", state, details)


@pytest.mark.parametrize(
    ("backlog", "workers", "down", "said"),
    [
        (Backlog(3), [worker("gone")], [], "which no worker hosts"),
        (Backlog(0, 1, queued_steps=5), [worker("gone")], [], "5 steps wait for m, which no"),
        (Backlog(3), [worker("loading")], [], "is loading"),
        (Backlog(3), [worker("failed")], [], "failed: No GPU."),
        (Backlog(3, 0, 99), [worker("ready")], [], "scheduler"),
        (Backlog(3, 0, 99), [worker("ready")], ["Redis"], "Redis is not answering"),
        (Backlog(3, 0, 99), [worker("ready", ready_seconds=1)], [], "Work is flowing"),
        (Backlog(0, 20, held_by=Counter(w=20)), [worker("gone")], [], "gone with 20 jobs"),
        (Backlog(0, 20, held_by=Counter(w=20)), [worker("draining")], [], "Work is flowing"),
        (Backlog(), [worker("loading")], [], "Nothing is waiting. Loading m."),
        (Backlog(3, 8, 99), [worker("ready")], [], "Work is flowing"),
    ],
)
def test_the_banner_says_why_work_waits(backlog, workers, down, said):
    (banner,) = diagnose({"m": backlog}, workers, down)
    assert said in banner.text
