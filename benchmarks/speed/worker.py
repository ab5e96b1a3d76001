"""A worker's time to ready, and its memory."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from benchmarks.contenders.service import Omnispool
from benchmarks.speed.works import Work
from benchmarks.timing import memory_of, timed
from omnispool_cli.stack.component import Component
from tests.support.cluster import Cluster

_SAMPLE_SECONDS = 0.25
# Spare decoders have ended by then, and heaps are trimmed. A helper stays for minutes more.
_SETTLE_SECONDS = 10


def _peak_during(call: Callable[[], object], worker: Component) -> float:
    peak = 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while wait([running], _SAMPLE_SECONDS).not_done:
            peak = max(peak, memory_of(worker)[0])
        running.result()
    return peak


def start_and_measure(cluster: Cluster, worker: Component, works: dict[str, Work]) -> None:
    """Leaves the worker running.

    Call it before any peer is loaded, since a page that a peer also maps would count only in part.
    """
    print("\nThe worker, with the proportional memory (PSS) of all its processes")
    # Reading memory takes CPU time, so the time to ready comes from a start of its own.
    worker.start()
    took, peak = timed(partial(_peak_during, partial(cluster.wait_for, worker), worker))
    print(f"  first start: {peak:.2f} GB at the peak, and ready in {took:.1f} s while sampled")
    worker.ask_to_stop()
    worker.wait_or_kill()
    took, _ = timed(partial(cluster.start, worker))
    print(f"  second start: ready in {took:.1f} s, with {memory_of(worker)[0]:.2f} GB")
    for name, work in works.items():
        paths = [clip.path for clip in work.clips]
        peak = _peak_during(partial(Omnispool(cluster), paths), worker)
        time.sleep(_SETTLE_SECONDS)
        after, processes = memory_of(worker)
        print(
            f"  {name}: {peak:.2f} GB at the peak, and {after:.2f} GB in {processes} processes "
            f"{_SETTLE_SECONDS} s after"
        )
