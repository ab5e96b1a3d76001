"""Workers and their messages: none is needed for each job, and a full worker keeps none."""

import pytest

from omnispool.queue.publisher import queue_name
from tests.support.cluster import eventually, until_running

pytestmark = pytest.mark.lengthy

# Neither a scheduler nor a worker's own rounds may start these jobs, but only messages.
ONLY_BY_MESSAGES = {"worker_slots": 1, "republish_seconds": 3600}


def test_a_full_worker_leaves_messages_to_others_and_a_backlog_needs_no_more(
    cluster, submit, tmp_path
):
    gate = tmp_path / "gate"
    workers = [cluster.worker("private", **ONLY_BY_MESSAGES) for _ in range(2)]
    with cluster.without(cluster.main_scheduler), cluster.running(*workers):
        jobs = [submit(model="private", steps={"hold": [440, str(gate)]}) for _ in range(2)]
        until_running(cluster, *jobs)
        jobs += [submit(model="private") for _ in range(8)]
        eventually(lambda: cluster.redis.delete(queue_name("private")))
        gate.touch()
        assert {cluster.client.wait(job.id, 30).status for job in jobs} == {"succeeded"}
