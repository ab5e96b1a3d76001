"""Many long recordings hold no more memory than a few, and still all end."""

import asyncio
from contextlib import closing

import numpy as np
import psutil
import pytest

from omnispool.ids import new_id
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.pipeline.attempt import Assignment
from omnispool_worker.pipeline.budgets import WorkerBudgets, make_budgets
from omnispool_worker.pipeline.executor import PipelineExecutor
from omnispool_worker.pipeline.recorder import Recorder
from tests.support.cluster import eventually, until_running
from tests.support.media import tone, wav
from tests.support.scripted import ScriptedEngine, ScriptedFamily, script

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def long_recording(cluster):
    """Ten minutes whose pitch rises, so that each window has words of its own."""
    sound = np.concatenate([tone(10, 200 + 20 * step) for step in range(60)])
    return cluster.put("budgets/long.wav", wav(sound))


class UnsureOfLanguage(ScriptedFamily):
    """Its windows have to wait for each other's votes."""

    detects_language = True

    def read_transcription(self, completion):
        return Transcription([Span(0, None, completion.text)], "en", {"en": 0.6})


class Transcriber:
    """Runs the pipeline with no request scheduler, so that every decoded window is seen."""

    def __init__(self, cluster, decoders, family, **settings):
        self.engine, self.inside, self.stalled = ScriptedEngine(), 0, False
        settings, model = cluster.settings.model_copy(update=settings), self.engine.model
        self._pipeline = PipelineExecutor(
            settings,
            load_catalogue()["whisper-tiny"],
            family(model),
            self._generate,
            decoders,
            cluster.objects,
            WorkerBudgets.of(settings, model.batch_size, make_budgets(settings, 1).get),
            model_helpers=None,
        )

    async def _generate(self, request, job, _on_delta):
        self.inside += 1
        if self.stalled:
            await asyncio.Event().wait()
        return await self.engine.generate(request, job.name)

    async def transcribe(self, uri):
        async def save(_advance):
            pass

        spec = JobSpec(task="transcribe", model="m", inputs=[{"uri": uri}], **script())
        return await self._pipeline.run(
            Assignment(spec, RunningJob(new_id("job")), Recorder({}, save))
        )


@pytest.fixture
def decoders():
    with closing(Decoders(stall_seconds=60)) as decoders:
        yield decoders


@pytest.mark.parametrize(
    ("batch", "most"), [(8, 16), pytest.param(256, 384, marks=pytest.mark.slow)]
)
def test_all_jobs_together_hold_a_batch_and_a_half_of_windows(
    cluster, decoders, long_recording, monkeypatch, batch, most
):
    monkeypatch.setenv("OMNISPOOL_SCRIPTED_BATCH", str(batch))
    transcriber = Transcriber(cluster, decoders, ScriptedFamily)
    transcriber.stalled = True

    async def run():
        jobs = [asyncio.create_task(transcriber.transcribe(long_recording)) for _ in range(48)]
        await asyncio.to_thread(eventually, lambda: transcriber.inside >= most, 120)
        await asyncio.sleep(2)  # for any more to come
        processes = len(decoders._pool._fork_server.process.children())
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)
        return processes

    assert asyncio.run(run()) <= cluster.settings.worker_decoders
    assert transcriber.inside == most


def test_with_the_least_budgets_each_job_still_gets_all_its_words(
    cluster, decoders, long_recording
):
    async def texts(count, **settings):
        transcriber = Transcriber(cluster, decoders, UnsureOfLanguage, **settings)
        async with asyncio.timeout(120):
            jobs = [transcriber.transcribe(long_recording) for _ in range(count)]
            return [result.text for result in await asyncio.gather(*jobs)]

    (alone,) = asyncio.run(texts(1))
    assert len(set(alone.split())) > 20
    # One window at a time, and one decoder for long files, so that the others are decoded twice.
    assert asyncio.run(texts(5, worker_decoders=3, worker_window_bytes=1)) == [alone] * 5


@pytest.mark.slow
def test_a_clip_and_another_owners_recording_get_decoders_beside_many_long_ones(
    cluster, worker, submit, long_recording
):
    fields = {"model": "private", **script(sleep=1)}
    hours = cluster.put("budgets/hour.wav", wav(np.tile(tone(10), 360)))
    with worker(worker_decoders=8, worker_slots=16, scripted_batch=32) as component:
        long = [cluster.client.submit(hours, **fields) for _ in range(12)]
        until_running(cluster, *long)
        others = [
            submit(model="private"),
            cluster.client_of("new").submit(long_recording, **fields),
        ]
        assert [cluster.client.wait(job.id, 60).status for job in others] == ["succeeded"] * 2
        assert "running" in {cluster.client.get(job.id).status for job in long}
        processes = psutil.Process(component.process.pid).children(recursive=True)
        assert len(processes) <= 8 + 4, (
            "decoders, their parent, a job process, its own and the reaper"
        )
