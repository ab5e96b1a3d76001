"""However much one owner asks for, and however slow its peers are, another's work goes on."""

import threading
import time
from contextlib import contextmanager

import pytest

from omnispool.ids import new_id
from omnispool.schemas.requests import JobSpec
from omnispool.store.jobs.submissions import insert_jobs
from tests.support.cluster import eventually, until_running
from tests.support.databases import insert_rows
from tests.support.media import tone, wav
from tests.support.scripted import script
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

CLIP = wav(tone(1, 620))
SLOTS = 4


@pytest.fixture
def clip(cluster):
    return cluster.put("turns/clip.wav", CLIP)


def queue_backlog(cluster, owner, count, uri):
    """What as many POSTs would leave, without the time that they take."""
    spec = JobSpec(task="transcribe", model="private", inputs=[{"uri": uri}], **script(sleep=0.3))
    with cluster.database.transaction() as connection:
        specs = {new_id("job"): spec for _ in range(count)}
        insert_jobs(connection, specs, owner=owner)


def owners_started_since(cluster, job):
    starts = cluster.sql(
        "SELECT owner FROM job_events JOIN jobs ON jobs.id = job_id "
        "WHERE type = 'started' AND model = 'private' AND at > :since ORDER BY job_events.id",
        since=job.created_at,
    )
    return [owner for (owner,) in starts]


@pytest.mark.slow
def test_behind_5000_jobs_of_one_owner_anothers_start_in_turn(cluster, worker, clip):
    queue_backlog(cluster, "busy", 5000, clip)
    client = cluster.client_of("patient")
    with worker(worker_slots=SLOTS):
        eventually(lambda: cluster.sql("SELECT FROM jobs WHERE owner = 'busy' AND attempts > 0"))
        jobs = [client.submit(clip, model="private", **script(sleep=0.3)) for _ in range(12)]
        assert client.wait(jobs[-1].id, 30).status == "succeeded"
    owners = owners_started_since(cluster, jobs[0])
    assert owners.index("patient") < 2 * SLOTS
    assert 6 <= owners[:24].count("patient") <= 12, "and the first owner is not shut out either"


def test_a_requeued_job_does_not_wait_for_a_long_list_to_shorten(
    cluster, worker, submit, clip, tmp_path
):
    job = submit(model="private", steps={"fail_until": str(tmp_path / "never")})
    queue_backlog(cluster, job.owner, 700, clip)
    with worker(worker_slots=SLOTS):
        assert cluster.client.wait(job.id, 30).attempts == 5
    assert len(cluster.sql("SELECT FROM steps WHERE model = 'private'")) > 500


@contextmanager
def trickling_server():
    """`/slow` sends a byte at a time until `server.hurry` is set."""
    hurry = threading.Event()

    def trickle():
        for sent in range(len(CLIP)):
            if hurry.wait(0.5):
                yield CLIP[sent:]
                return
            yield CLIP[sent : sent + 1]

    with web_server(
        lambda asked: (200, {}, trickle() if asked.path == "/slow" else CLIP)
    ) as server:
        server.hurry = hurry
        try:
            yield server
        finally:
            hurry.set()


def test_slow_downloads_hold_no_slot_and_leave_downloads_for_others(cluster, worker, clip):
    slow_owner, other_owner = cluster.client_of("slow"), cluster.client_of("other")
    fields = {"model": "private", **script()}
    with trickling_server() as server, worker(worker_slots=SLOTS):
        slow = [slow_owner.submit(f"{server.url}/slow", **fields) for _ in range(5 * SLOTS)]
        until_running(cluster, *slow[:SLOTS])
        beside_them = [
            slow_owner.submit(clip, **fields),
            other_owner.submit(clip, **fields),
            other_owner.submit(f"{server.url}/quick", **fields),
        ]
        assert [cluster.client.wait(job.id, 20).status for job in beside_them] == ["succeeded"] * 3
        assert len([asked for asked in server.received if asked.path == "/slow"]) < 2 * SLOTS
        server.hurry.set()
        slow = [cluster.client.wait(job.id, 30) for job in slow]
    assert {job.result.text for job in slow} == {"620 Hz"}
    assert {job.attempts for job in slow} == {1}


@pytest.mark.parametrize("owner", ["another", "deaf"])
def test_a_dead_receiver_leaves_room_for_other_webhooks(cluster, owner):
    def insert_deliveries(count, owner, url):
        text = {"owner": f"'{owner}'", "url": f"'{url}'", "body": "'{}'"}
        insert_rows(
            cluster.database, "webhook_deliveries", count, id=f"'{url}' || n", run="1", **text
        )

    for name in ("deaf", owner):
        cluster.new_key(name)
    wake = threading.Event()
    with (
        web_server(lambda _: (wake.wait(60), (200, {}, b""))[1]) as dead,
        web_server() as alive,
        cluster.without(cluster.main_scheduler),
        cluster.running(cluster.scheduler(webhook_timeout_seconds=60)),
    ):
        try:
            insert_deliveries(1000, "deaf", dead.url)
            eventually(lambda: len(dead.received) > 50)
            time.sleep(1)  # for it to take all the places that it can
            insert_deliveries(60, owner, alive.url)
            eventually(lambda: len(alive.received) == 60, 20)
        finally:
            cluster.sql("DELETE FROM webhook_deliveries WHERE owner = 'deaf'")
            wake.set()
