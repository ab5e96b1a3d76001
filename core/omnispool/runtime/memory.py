"""How much more memory this process and its children can have."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMORY_REMEDY = (
    "Close other programs, give the machine or container more memory, or run fewer or smaller "
    "models. `omnispool doctor` shows what is free."
)

# Says where cgroups v2 and v1 report memory. The key is the controller's name in /proc/self/cgroup.
# The value is (mount point, limit file, usage file, prefix of the totals in `memory.stat`).
_VERSIONS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_memory(root: Path = Path("/")) -> int:
    """Returns the bytes that the machine has free, or fewer if a container or systemd limits it."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups(root)])


def _room_in_cgroups(root: Path) -> Iterator[int]:
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        mount, limit_file, usage_file, prefix = _VERSIONS[controller]
        own = Path(path.lstrip("/"))
        for folder in (root / mount / group for group in (own, *own.parents)):
            # Skip a cgroup that is not visible in this container (OSError), or whose limit is
            # "max", meaning none (ValueError).
            with suppress(OSError, ValueError):
                limit, usage = (int((folder / n).read_text()) for n in (limit_file, usage_file))
                figures = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # The usage includes cached files, which the kernel gives up when memory is needed.
                cached = sum(int(figures.get(f"{prefix}{n}active_file", 0)) for n in ("", "in"))
                yield max(0, limit - usage + cached)
