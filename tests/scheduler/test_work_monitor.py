import threading

import pytest

from omnispool.errors import Outage
from omnispool.ids import new_api_secret
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobSpec
from omnispool.store import keys
from omnispool.store.ingestions.records import create_ingestion
from omnispool.store.jobs import transitions
from omnispool.store.jobs.submissions import create_job
from omnispool.store.pending_work import kinds_of_work
from omnispool_scheduler.work_monitor import WorkMonitor
from tests.support.claims import claim_job


def waiting(monitor, kind):
    thread = threading.Thread(target=lambda: monitor.wait_for(kind, at_most=600), daemon=True)
    thread.start()
    return thread


def ends(thread, seconds=30):
    thread.join(seconds)
    return not thread.is_alive()


def test_each_kind_of_work_is_seen_and_wakes_its_loops(empty):
    key = keys.create_key(empty, new_api_secret(), "team")
    spec = JobSpec(task="transcribe", model="m", inputs=[], webhook_url="http://127.0.0.1/")
    create_job(empty, "job_1", spec, key)
    lease = claim_job(empty, "job_1", "w", 60).lease
    assert kinds_of_work(empty) == set()
    (monitor := WorkMonitor(empty)).look()
    sender = waiting(monitor, "webhooks")

    transitions.hand_back(empty, lease, Outage("down"), pause_seconds=0)
    assert kinds_of_work(empty) == {"due_steps"}
    monitor.look()
    assert not ends(sender, 0.2)

    transitions.cancel(empty, "job_1", None)
    create_ingestion(empty, IngestionRequest(source="s3://media/"), key, None)
    assert kinds_of_work(empty) == {"webhooks", "ingestions"}
    monitor.look()
    assert ends(sender)


def test_loops_do_not_rest_while_the_monitor_cannot_reach_postgres(empty, monkeypatch):
    def fail(_database):
        raise Outage("down")

    (monitor := WorkMonitor(empty)).look()
    sender = waiting(monitor, "webhooks")
    monkeypatch.setattr("omnispool_scheduler.work_monitor.kinds_of_work", fail)
    with pytest.raises(Outage):
        monitor.look()
    assert ends(sender)
