import signal
from collections import Counter
from functools import partial

import psutil
import pytest

from omnispool.runtime.processes import with_descendants
from tests.support.cluster import eventually, until_running

pytestmark = pytest.mark.lengthy


@pytest.fixture
def submit(submit):
    return partial(submit, model="private")


@pytest.mark.parametrize("poison", ["crash", pytest.param("hang", marks=pytest.mark.slow)])
def test_one_poison_job_among_fifty_fails_alone(cluster, worker, submit, poison):
    jobs = [submit(200 + 2 * n, steps={"sleep": 0.1, poison: n == 20}) for n in range(50)]
    with worker(engine_stall_seconds=1):
        jobs = [cluster.client.wait(job.id, 120) for job in jobs]
    assert jobs.pop(20).error.code == "poison_input"
    assert [job.result.text for job in jobs] == [f"{200 + 2 * n} Hz" for n in range(50) if n != 20]
    assert {job.attempts for job in jobs} == {1}
    assert any(event.type == "requeued" for job in jobs for event in cluster.client.events(job.id))


def test_after_an_engine_death_only_the_windows_that_were_inside_run_apart(
    cluster, worker, submit, tmp_path
):
    log, fuse = tmp_path / "log", tmp_path / "fuse"
    steps = {"sleep": 0.4, "log": str(log), "crash_if": str(fuse)}
    jobs = [submit(seconds=1200, steps=steps | {"tag": f" {tag}"}) for tag in "ab"]
    with worker():
        eventually(lambda: all(cluster.client.get(job.id).progress for job in jobs))
        fuse.touch()
        for job in jobs:
            eventually(lambda job=job: len(cluster.client.events(job.id)) > 2, what="a requeue")
        log.write_text("")
        assert [cluster.client.wait(job.id, 120).status for job in jobs] == ["succeeded"] * 2
    inside, most_of_both = Counter(), 0
    for event, tag in map(str.split, log.read_text().splitlines()):
        inside[tag] += 1 if event == "start" else -1
        most_of_both = max(most_of_both, min(inside["a"], inside["b"]))
    assert most_of_both >= 3


def test_a_long_job_shows_progress_and_resumes_after_a_crash(cluster, worker, submit, tmp_path):
    log = tmp_path / "log"
    with worker() as first:
        job = submit(seconds=1200, steps={"sleep": 1, "log": str(log)})
        progress = eventually(lambda: (p := cluster.client.get(job.id).progress) > 0.3 and p)
        assert progress <= log.read_text().count("end") * 30 / 1200
        helpers = psutil.Process(first.process.pid).children(recursive=True)
        first.process.kill()
        eventually(lambda: not with_descendants(helpers), what="the decoders to die with it")
    log.write_text("")
    with worker():
        job = cluster.client.wait(job.id, 120)
    windows = job.result.segments
    assert (job.attempts, windows[0].start, windows[-1].end) == (2, 0, 1200)
    assert job.result.usage.audio_seconds == pytest.approx(1200, abs=0.5)
    assert log.read_text().count("start") < 0.75 * len(windows)
    assert cluster.sql("SELECT * FROM job_checkpoints WHERE job_id = :id", id=job.id) == []


def test_a_short_job_does_not_wait_behind_a_long_one(cluster, worker, submit):
    with worker():
        long = submit(seconds=1800, steps={"sleep": 1})
        eventually(lambda: cluster.client.get(long.id).progress)
        assert cluster.client.wait(submit().id, 60).status == "succeeded"
        assert cluster.client.get(long.id).progress < 0.8


def test_a_frozen_worker_that_wakes_after_its_lease_changes_nothing(cluster, worker, submit):
    with worker() as sleeper:
        until_running(cluster, job := submit(steps={"sleep": 1}))
        with cluster.frozen(sleeper), worker():
            done = cluster.client.wait(job.id, 60)
            events = cluster.client.events(job.id)
        eventually(
            lambda: any(said in sleeper.log_tail(50) for said in ("job stopped", "result dropped"))
        )
        assert cluster.client.wait(submit().id, 60).status == "succeeded", "and it carries on"
    assert (done.status, done.attempts) == ("succeeded", 2)
    assert (cluster.client.get(job.id), cluster.client.events(job.id)) == (done, events)
    assert {cluster.objects.uri(key) for key in cluster.own_keys(f"results/{job.id}/")} == set(
        done.result.artifacts.values()
    )


def test_sigterm_finishes_what_it_can_and_hands_the_rest_back_without_counting_an_attempt(
    cluster, worker, submit
):
    with worker(drain_seconds=4) as component:
        until_running(
            cluster, slow := submit(steps={"sleep": 300}), quick := submit(steps={"sleep": 1.5})
        )
        component.process.send_signal(signal.SIGTERM)
        eventually(lambda: "draining" in component.log_tail(20))
        late = submit()
        assert component.process.wait(60) == 0
    states = [
        (job.status, job.attempts)
        for job in (cluster.client.get(j.id) for j in (quick, slow, late))
    ]
    assert states == [("succeeded", 1), ("queued", 0), ("queued", 0)]


def test_jobs_start_by_priority(cluster, worker, submit):
    jobs = {level: submit(priority=level) for level in ("low", "normal", "high")}
    with worker(worker_slots=1):
        starts = {level: cluster.client.wait(job.id, 60).started_at for level, job in jobs.items()}
    assert sorted(starts, key=starts.get) == ["high", "normal", "low"]


def test_bulk_work_cannot_hold_every_slot(cluster, worker, submit):
    bulk = [submit(priority="low", steps={"sleep": 300}) for _ in range(6)]
    with worker(worker_slots=4):
        until_running(cluster, *bulk[:3])
        assert cluster.client.wait(submit().id, 60).status == "succeeded"
        assert [cluster.client.get(job.id).status for job in bulk[3:]] == ["queued"] * 3
        cluster.client.cancel(bulk[0].id)
        until_running(cluster, bulk[3])


def test_a_worker_over_its_memory_limit_drains_and_exits(worker):
    with worker(worker_memory_limit="1MB") as component:
        assert component.process.wait(60) == 1
        assert "OMNISPOOL_WORKER_MEMORY_LIMIT" in component.log_tail(1)
