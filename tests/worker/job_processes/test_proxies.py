import asyncio
from contextlib import asynccontextmanager, contextmanager
from types import SimpleNamespace

from omnispool_worker.engine.interface import EngineRequest
from omnispool_worker.engine.request_scheduler import RequestScheduler, RunningJob
from omnispool_worker.job_processes.channel import Channel
from omnispool_worker.job_processes.proxies import EngineProxy
from omnispool_worker.job_processes.shared_services import AssignedJob, SharedServices
from omnispool_worker.job_processes.transport import connected_pair
from omnispool_worker.metrics import job_clock

JOB = RunningJob("job-1")


class HostOfOnePlace:
    def __init__(self):
        self.arrivals, self.places = asyncio.Queue(), RequestScheduler(1)

    async def generate(self, prepare, job, while_waiting, on_delta):
        self.arrivals.put_nowait(None)
        async with self.places.enter(job, while_waiting):
            return await prepare()


@asynccontextmanager
async def connected(host, prepared):
    async def prepare(request):
        prepared.append(request.max_tokens)
        return f"prepared {request.max_tokens}"

    main_end, process_end = connected_pair()
    services, process = SharedServices(host, {}, None), SimpleNamespace()
    services.jobs[JOB.name] = AssignedJob(JOB, lambda: None)
    services.channel, channel = Channel(main_end, services), Channel(process_end, process)
    proxy = EngineProxy(channel, SimpleNamespace(prepare=prepare), share_of_batch=2)
    process.prepare, process.enter_stage = proxy.prepare, proxy.enter_stage
    yield proxy
    channel.close()
    services.channel.close()


def test_only_a_process_share_is_prepared_before_its_turn_and_none_twice():
    host, prepared = HostOfOnePlace(), []

    async def run():
        async with connected(host, prepared) as proxy:
            async with host.places.enter(RunningJob("another")):
                requests = [EngineRequest({}, max_tokens=number) for number in range(5)]
                answers = asyncio.gather(*(proxy.generate(request, JOB) for request in requests))
                for _ in requests:
                    await host.arrivals.get()
                assert prepared == [0, 1]
            assert await answers == [f"prepared {number}" for number in range(5)]

    asyncio.run(run())
    assert prepared == list(range(5))


def test_a_request_that_was_prepared_early_counts_its_wait_as_waiting():
    host, stages = HostOfOnePlace(), []

    @contextmanager
    def stage(name):
        stages.append(name)
        yield

    async def run():
        job_clock.set(SimpleNamespace(stage=stage))
        async with connected(host, []) as proxy:
            await proxy.generate(EngineRequest({}, max_tokens=1), JOB)
            assert stages == ["engine_wait", "inference"]
            stages.clear()
            await host.arrivals.get()
            async with host.places.enter(RunningJob("another")):
                answer = asyncio.create_task(proxy.generate(EngineRequest({}, max_tokens=1), JOB))
                await host.arrivals.get()
            await answer
        assert stages == ["engine_wait", "inference", "engine_wait", "inference"]

    asyncio.run(run())
