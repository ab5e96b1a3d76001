"""omnispool itself, timed from the first POST to the last result."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.contenders import Run
from benchmarks.timing import timed
from tests.support.cluster import Cluster


class Omnispool:
    def __init__(self, cluster: Cluster, **options: Any) -> None:
        """Takes a cluster whose worker is running, and the options of each job."""
        self.pids = [part.process.pid for part in cluster.components if part.running]
        self._client, self._options = cluster.client, options

    def __call__(self, paths: list[Path]) -> Run:
        return timed(partial(self._transcribe, paths))

    def _transcribe(self, paths: list[Path]) -> list[str]:
        with ThreadPoolExecutor(4) as pool:
            submitted = list(pool.map(partial(self._client.submit, **self._options), paths))
        jobs = [self._client.wait(job.id) for job in submitted]
        # A job that fails is quick, so its time must not count.
        if failed := [job for job in jobs if not job.result]:
            raise SystemExit(f"The job for {failed[0].inputs[0].label} failed: {failed[0].error}")
        return [job.result.text for job in jobs]
