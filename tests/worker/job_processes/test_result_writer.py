import asyncio
from concurrent.futures import ThreadPoolExecutor

from omnispool.errors import Outage
from omnispool.schemas.results import Result
from omnispool.storage.objects import ObjectStore
from omnispool_worker.job_processes.result_writer import ResultWriter
from tests.support.claims import claim_job


class FailingStore(ObjectStore):
    is_down = True

    def put(self, *arguments):
        if self.is_down:
            raise Outage("S3 cannot be reached.")
        super().put(*arguments)


def test_results_that_wait_out_an_outage_leave_other_jobs_their_threads(cluster, submit):
    jobs = [submit(model="unhosted") for _ in range(3)]
    leases = [claim_job(cluster.database, job.id, "w", 60).lease for job in jobs]
    objects = FailingStore(cluster.settings)

    async def run():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        writer = ResultWriter(cluster.database, objects)
        storing = asyncio.gather(
            *(writer.store(one, Result(text=one.job_id, duration=1, inputs=[])) for one in leases)
        )
        try:
            await asyncio.sleep(0)
            await asyncio.wait_for(asyncio.to_thread(int), 10)
        finally:
            objects.is_down = False
        assert await storing == [True] * 3

    asyncio.run(run())
    assert [cluster.client.get(job.id).result.text for job in jobs] == [job.id for job in jobs]
