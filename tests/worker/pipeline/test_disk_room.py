"""What a worker's jobs keep in TMPDIR stays within its limit, and every job still gets its turn."""

import asyncio
import io
import os
import tempfile
from contextlib import nullcontext

import numpy as np
import pytest

from omnispool.errors import PermanentFault
from omnispool.settings import GB
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.media.audio.copying import SilencedFlac, SoundBlock, largest_flac_bytes
from omnispool_worker.pipeline.budgets import JobBudgets, WorkerBudgets, make_budgets
from omnispool_worker.pipeline.sources import open_sources
from tests.support.cluster import eventually
from tests.support.media import RATE, tone, wav
from tests.support.scripted import script
from tests.support.web import web_server

MB = 1000**2


class Disk:
    """A worker's budgets, of which 8 MB are for downloads, and a server of files of any size."""

    def __init__(self, cluster, url):
        self.settings, self.url = cluster.settings_with(worker_disk_bytes=10 * MB), url
        self.budgets = make_budgets(self.settings, 1)

    def of(self, owner):
        budgets = WorkerBudgets.of(self.settings, 8, self.budgets.get)
        return JobBudgets(budgets, None, RunningJob("job", owner=owner), nullcontext)

    def open(self, owner, *sizes, query=""):
        uris = [f"{self.url}/{size}{query}" for size in sizes]
        return open_sources(uris, None, self.settings, True, self.of(owner).download_room())


@pytest.fixture
def disk(cluster):
    def respond(request):
        size, _, query = request.path[1:].partition("?")
        return 200, {} if query else {"Content-Length": size}, bytes(int(size))

    with web_server(respond) as server:
        yield Disk(cluster, server.url)


@pytest.mark.parametrize("query", ["", "?without-a-length"])
def test_jobs_with_several_files_all_end_and_never_keep_more_than_the_limit(
    disk, monkeypatch, query
):
    files, totals, as_shipped = [], [], tempfile.TemporaryFile

    def noted_file():
        files.append(as_shipped())
        return files[-1]

    async def job(owner):
        async with disk.open(owner, 2 * MB, MB, 2 * MB, query=query) as sources:
            await asyncio.sleep(0.05)
            totals.append(sum(os.fstat(file.fileno()).st_size for file in files if not file.closed))
            return [source.size for source in sources]

    async def run():
        async with asyncio.timeout(60):
            return await asyncio.gather(*map(job, "aaabbc"))

    monkeypatch.setattr(tempfile, "TemporaryFile", noted_file)
    assert asyncio.run(run()) == [[2 * MB, MB, 2 * MB]] * 6
    assert max(totals) <= 8 * MB
    assert disk.budgets["disk_for_downloads"].used == 0


def test_an_owner_whose_downloads_wait_leaves_room_for_another(disk):
    async def fetch(owner):
        async with disk.open(owner, 2 * MB):
            pass

    async def run():
        async with disk.open("greedy", 3 * MB, 3 * MB):
            waiting = asyncio.create_task(fetch("greedy"))
            assert not (await asyncio.wait([waiting], timeout=0.5))[0]
            await asyncio.wait_for(fetch("other"), 20)
        await asyncio.wait_for(waiting, 20)

    asyncio.run(run())


@pytest.mark.parametrize("query", ["", "?without-a-length"])
def test_a_job_that_could_never_fit_fails_and_names_the_setting(disk, query):
    async def run():
        async with asyncio.timeout(20), disk.open("team", 4 * MB, 3 * MB, query=query):
            pass

    with pytest.raises(PermanentFault, match="OMNISPOOL_WORKER_DISK_BYTES"):
        asyncio.run(run())
    assert disk.budgets["disk_for_downloads"].used == 0


@pytest.mark.parametrize("largest", [GB, 10 * GB, 200 * GB])
def test_by_default_one_owner_can_keep_six_of_the_largest_downloads(cluster, largest):
    settings = cluster.settings_with(max_download_bytes=largest)
    budget = make_budgets(settings, 1)["disk_for_downloads"]
    assert all(budget.take_now("team", amount=largest) for _ in range(6))


def test_the_room_for_redacted_sound_holds_even_noise():
    flac = SilencedFlac(file := io.BytesIO(), [], 0)
    flac.add(
        SoundBlock(np.random.default_rng(1).uniform(-1, 1, (30 * RATE, 2)).astype(np.float32), RATE)
    )
    flac.finish()
    assert 0.9 < len(file.getvalue()) / largest_flac_bytes(30) <= 1


@pytest.mark.lengthy
def test_a_job_waits_for_room_without_losing_an_attempt(cluster, worker, tmp_path):
    sound, gate = wav(tone(10)), tmp_path / "gate"
    with (
        web_server(lambda _: (200, {"Content-Length": str(len(sound))}, sound)) as server,
        worker(worker_disk_bytes=2 * len(sound)) as component,
    ):
        fields = {"model": "private", **script(hold=[440, str(gate)])}
        jobs = [cluster.client.submit(f"{server.url}/a.wav", **fields) for _ in range(3)]
        eventually(lambda: component.log.read_text().count("waits for room in TMPDIR") == 2)
        gate.touch()
        ended = [cluster.client.wait(job.id, 60) for job in jobs]
    assert [(job.status, job.attempts) for job in ended] == [("succeeded", 1)] * 3
