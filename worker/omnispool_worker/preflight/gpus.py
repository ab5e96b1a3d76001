"""This machine's NVIDIA GPUs, without loading CUDA into this process."""

import os
import subprocess
from dataclasses import dataclass

_MIB = 1024**2
_QUERY = ["--query-gpu=index,uuid,name,memory.used,memory.total", "--format=csv,noheader,nounits"]


@dataclass(frozen=True)
class Gpu:
    """Holds a GPU's name, and its memory in bytes."""

    name: str
    used: int
    total: int

    @property
    def free(self) -> int:
        """Gives the bytes that are not in use."""
        return self.total - self.used


def list_gpus() -> list[Gpu]:
    """Returns the GPUs that CUDA_VISIBLE_DEVICES leaves to us."""
    try:
        listing = subprocess.run(
            ["nvidia-smi", *_QUERY], capture_output=True, text=True, timeout=10, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = []
    for line in listing.splitlines():
        index, uuid, name, *memory = (cell.strip() for cell in line.split(","))
        if visible is None or {index, uuid} & set(visible.split(",")):
            # GPUs that share the host's memory answer "[N/A]".
            used, total = (int(cell) * _MIB if cell.isdecimal() else 0 for cell in memory[-2:])
            gpus.append(Gpu(name, used, total))
    return gpus
