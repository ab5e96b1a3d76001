"""Programs from conda-forge, installed on first use into the user's cache."""

import fcntl
import hashlib
import subprocess
import sys
from pathlib import Path

from omnispool.errors import SetupError
from omnispool_cli.terminal import print_note
from omnispool_cli.user_folders import user_folder

# A data folder is tied to Postgres's major version, so raising that needs an upgrade procedure.
# SeaweedFS's cleaner of empty folders can delete a new object. Either install a version that has
# the fix, or 4.18, in which stack/seaweedfs.py turns the cleaner off.
SERVERS = ["postgresql 18.*", "pgvector >=0.8,<1", "redis-server 8.*", "seaweedfs 4.18.*|>=4.43,<5"]


def install_programs(label: str, specs: list[str]) -> Path:
    """Installs the packages unless they are there, and returns the prefix that holds them."""
    cache = user_folder("XDG_CACHE_HOME", ".cache")
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / f"{label}-{hashlib.sha256(repr(specs).encode()).hexdigest()[:8]}"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print_note(
                f"Fetching {', '.join(spec.split()[0] for spec in specs)} from conda-forge (once)…"
            )
            # The installer runs in a child process, whose exit frees its threads and memory.
            command = [sys.executable, "-m", __name__, str(prefix), *specs]
            outcome = subprocess.run(command, capture_output=True, text=True, check=False)
            if not (prefix / ".complete").exists():
                reason = outcome.stderr.strip().rpartition("\n")[2]
                raise SetupError(f"Could not install {label} from conda-forge: {reason}")
    return prefix


async def _install(prefix: Path, specs: list[str]) -> None:
    import rattler

    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)
    (prefix / ".complete").touch()


if __name__ == "__main__":
    import asyncio

    asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
