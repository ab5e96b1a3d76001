"""Which process the CPU time of a running service goes to."""

from collections import Counter
from contextlib import suppress

import psutil

from omnispool_cli.bench.cpu_time import ENGINE, cpu_seconds_by_role
from omnispool_cli.stack.component import Component
from tests.support.cluster import Cluster


def cpu_seconds(cluster: Cluster, worker: Component) -> Counter[str]:
    """Returns the CPU time of each kind of the worker's processes, and of each other component."""
    spent = Counter(cpu_seconds_by_role(worker.process.pid))
    for component in cluster.components:
        if component.running and component is not worker:
            root = psutil.Process(component.process.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    spent[component.name] += sum(process.cpu_times()[:4])
    return spent


def report(spent: Counter[str], count: int, unit: str) -> None:
    outside = (spent.total() - spent[ENGINE]) * 1000 / count
    each = ", ".join(f"{name} {1000 * seconds / count:.1f}" for name, seconds in spent.items())
    print(f"  ms of CPU a {unit}: {each}; {outside:.1f} in all outside the engine", flush=True)
