import time

import psutil
import pytest

from omnispool.runtime.processes import is_alive
from tests.support.cluster import eventually, until_running

pytestmark = pytest.mark.lengthy


def job_processes(worker):
    main = psutil.Process(worker.process.pid)
    (launcher,) = [child for child in main.children() if child.cmdline() == main.cmdline()]
    return list(filter(is_alive, launcher.children()))


def test_jobs_are_spread_and_a_killed_process_costs_only_its_own_an_attempt(
    cluster, worker, submit
):
    with worker(worker_job_processes=2) as component:
        eventually(lambda: component.log_tail(50).count("job process started") == 2)
        victim, survivor = job_processes(component)
        jobs = [submit(300 + 2 * n, steps={"sleep": 3}, model="private") for n in range(6)]
        until_running(cluster, *jobs)
        decoders = victim.children(recursive=True)
        victim.kill()
        jobs = [cluster.client.wait(job.id, 60) for job in jobs]
        assert [job.result.text for job in jobs] == [f"{300 + 2 * n} Hz" for n in range(6)]
        assert sorted(job.attempts for job in jobs) == [1, 1, 1, 2, 2, 2]
        eventually(lambda: len(job_processes(component)) == 2, what="its replacement")
        eventually(lambda: not any(map(is_alive, decoders)), what="its decoders to end")
        assert is_alive(survivor)


def test_a_wait_behind_another_process_requests_is_not_reported_as_inference(
    cluster, worker, submit, tmp_path
):
    log, places = tmp_path / "log", 10  # the scripted engine's batch, and two more
    log.touch()
    with worker(worker_job_processes=2) as component:
        eventually(lambda: component.log_tail(50).count("job process started") == 2)
        steps = {"hold": (440, str(released := tmp_path / "released")), "log": str(log)}
        submit(440, seconds=400, steps=steps, model="private", language="en")
        eventually(lambda: log.read_text().count("start") == places, what="a full engine")
        until_running(cluster, clip := submit(600, model="private"))
        time.sleep(3)
        released.touch()
        timings = cluster.client.wait(clip.id, 60).result.timings
    assert timings["engine_wait"] > timings["inference"]


@pytest.mark.slow
def test_a_hung_process_is_replaced_and_gives_back_what_it_held(cluster, worker, submit):
    # A second attempt could not start if the first still had the one decoder, or the memory.
    budgets = {"worker_decoders": 1, "worker_window_bytes": "2MB"}
    with worker(engine_stall_seconds=2, **budgets) as component:
        job = submit(seconds=300, steps={"sleep": 0.3}, model="private")
        eventually(lambda: cluster.client.get(job.id).progress)
        (process,) = job_processes(component)
        process.suspend()
        job = cluster.client.wait(job.id, 120)
        assert not is_alive(process)
    assert (job.status, job.attempts, job.result.segments[-1].end) == ("succeeded", 2, 300)
