"""Lists this machine's NVIDIA GPUs with nvidia-smi, without loading CUDA into this process."""

import os
import subprocess
from dataclasses import dataclass

_MIB = 1024**2


@dataclass(frozen=True)
class Gpu:
    """One GPU. `used` and `total` are its memory in bytes."""

    name: str
    used: int
    total: int
    index: int = 0
    driver: int | None = None  # the driver's major version
    capability: float | None = None

    @property
    def free(self) -> int:
        return self.total - self.used


def list_gpus() -> list[Gpu]:
    """Returns the GPUs that CUDA_VISIBLE_DEVICES allows, in the order that it lists them."""
    rows = _query("index,uuid,driver_version,memory.used,memory.total,name")
    # Query this separately, because an old driver rejects a whole query over an unknown field.
    capabilities = {row[0]: row[1] for row in _query("index,compute_cap")} if rows else {}
    by_name: dict[str, Gpu] = {}
    for index, uuid, driver, used, total, *name in rows:
        capability = capabilities.get(index, "")
        by_name[index] = by_name[uuid] = Gpu(
            ", ".join(name),
            # GPUs that share the host's memory answer "[N/A]".
            used=int(used) * _MIB if used.isdecimal() else 0,
            total=int(total) * _MIB if total.isdecimal() else 0,
            index=int(index),
            driver=int(driver.partition(".")[0]) if driver[:1].isdecimal() else None,
            capability=float(capability) if capability[:1].isdecimal() else None,
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [row[0] for row in rows] if visible is None else visible.replace(" ", "").split(",")
    return [by_name[name] for name in names if name in by_name]


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [[cell.strip() for cell in line.split(",")] for line in listing.stdout.splitlines()]
