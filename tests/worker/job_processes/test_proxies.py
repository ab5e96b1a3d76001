import asyncio
from types import SimpleNamespace

from omnispool_worker.engine.interface import EngineRequest
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.job_processes.channel import Channel
from omnispool_worker.job_processes.proxies import EngineProxy
from omnispool_worker.job_processes.shared_services import AssignedJob, SharedServices
from omnispool_worker.job_processes.transport import connected_pair


class GatedHost:
    """Gives no request a place until it is opened."""

    def __init__(self):
        self.arrivals, self.opened = asyncio.Queue(), asyncio.Event()

    async def generate(self, prepare, _job):
        self.arrivals.put_nowait(None)
        await self.opened.wait()
        return await prepare()


def test_only_a_process_share_is_prepared_before_its_turn_and_none_twice():
    prepared = []

    async def prepare(request):
        prepared.append(request.max_tokens)
        return f"prepared {request.max_tokens}"

    async def run():
        host, job, (main_end, process_end) = GatedHost(), RunningJob("job-1"), connected_pair()
        services, process = SharedServices(host, {}, None), SimpleNamespace()
        services.jobs[job.name] = AssignedJob(job, lambda: None)
        services.channel, channel = Channel(main_end, services), Channel(process_end, process)
        proxy = EngineProxy(channel, SimpleNamespace(prepare=prepare), share_of_batch=2)
        process.prepare = proxy.prepare
        requests = [EngineRequest({}, max_tokens=number) for number in range(5)]
        answers = asyncio.gather(*(proxy.generate(request, job) for request in requests))
        for _ in requests:
            await host.arrivals.get()
        assert prepared == [0, 1]
        host.opened.set()
        assert await answers == [f"prepared {number}" for number in range(5)]
        channel.close()
        services.channel.close()

    asyncio.run(run())
    assert prepared == list(range(5))
