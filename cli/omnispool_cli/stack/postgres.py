"""The Postgres server of a local stack."""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from omnispool.errors import SetupError
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.folder import DataFolder

_UNPRIVILEGED_USER = "nobody"


def _as_unprivileged(paths: list[Path]) -> list[str]:
    """Returns a command prefix that drops root's privileges, since Postgres refuses to be root.

    The prefix keeps just enough rights to reach `paths`. It is empty if this process is not root.
    """
    if os.geteuid() != 0:
        return []
    if not shutil.which("setpriv"):
        raise SetupError("As root, Postgres needs `setpriv` (in util-linux) to drop privileges.")
    user = pwd.getpwnam(_UNPRIVILEGED_USER)
    plain = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    # Folders such as /root are closed to that user. Rather than open them to everyone, Postgres
    # keeps a capability to pass through them. Containers grant only the broader `dac_override`.
    keeping = [
        [
            *plain,
            f"--inh-caps=+{right}",
            f"--ambient-caps=+{right}",
            "--securebits=+no_setuid_fixup",
        ]
        for right in ("dac_read_search", "dac_override")
    ]
    for prefix in (plain, *keeping):
        probes = (subprocess.run([*prefix, "test", "-x", p], capture_output=True) for p in paths)
        if all(probe.returncode == 0 for probe in probes):
            return prefix
    places = " and ".join(map(str, paths))
    raise SetupError(
        f"Postgres runs as `{_UNPRIVILEGED_USER}`, who cannot reach {places}."
        " Choose open folders with --data-dir and XDG_CACHE_HOME, or run as another user."
    )


def _initialise(folder: DataFolder, programs: Path, run_as: list[str], data: Path) -> None:
    # Use a temporary name, so that an interrupted start leaves no half-made data directory.
    temporary = data.with_suffix(".new")
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir(mode=0o700)
    password = folder.write_private("postgres.password", folder.load().postgres_password)
    if run_as:
        for path in (temporary, password):
            shutil.chown(path, _UNPRIVILEGED_USER)
    options = ["--username=omnispool", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
    outcome = subprocess.run(
        [*run_as, programs / "bin/initdb", *options, f"--pwfile={password}", temporary],
        capture_output=True,
        text=True,
        cwd="/",
    )
    password.unlink()
    if outcome.returncode:
        raise SetupError(f"Postgres could not be set up in {data}: {outcome.stderr.strip()}")
    temporary.rename(data)


def postgres(folder: DataFolder, programs: Path) -> Component:
    """Returns the component, after making its data directory on first use."""
    data = folder.path / "postgres"
    run_as = _as_unprivileged([folder.path, programs / "bin/postgres"])
    if not data.exists():
        _initialise(folder, programs, run_as, data)
    url = folder.environment()["OMNISPOOL_DATABASE_URL"]

    def is_ready() -> bool:
        try:
            psycopg.connect(url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    settings = {
        "listen_addresses": "127.0.0.1",
        "port": folder.load().ports["postgres"],
        "unix_socket_directories": "",
        "max_connections": 200,
        "shared_buffers": "256MB",
        "max_wal_size": "2GB",
        "random_page_cost": 1.1,
        "jit": "off",
        # Keep parameters, statements and errors' details out of the log, where users' data would
        # outlive its erasure.
        "log_parameter_max_length": 0,
        "log_error_verbosity": "terse",
        "log_min_error_statement": "panic",
    }
    return Component(
        "Postgres",
        [*run_as, str(programs / "bin/postgres"), "-D", str(data)]
        + [f"--{name}={value}" for name, value in settings.items()],
        folder.logs / "postgres.log",
        is_ready,
        stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave
        stop_seconds=60,
    )
