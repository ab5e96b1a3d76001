"""A stack's data folder: its secrets, its ports, and whether it is running."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from random import SystemRandom

from omnispool.errors import SetupError
from omnispool_cli.stack.environment import aws_variables, service_variables, settings_to_keep
from omnispool_cli.stack.state import LOOPBACK, StackState
from omnispool_cli.user_folders import user_folder

DEFAULT_API_PORT = 8000

_S3_SERVERS = ("s3", "master", "volume", "filer")
_PORTS = ("postgres", "redis", *_S3_SERVERS, *(f"{server}.grpc" for server in _S3_SERVERS))
# These ports lie below the ephemeral range, so no outgoing connection takes one between restarts.
_PORT_RANGE = range(12_000, 32_000)


def default_data_dir() -> Path:
    return user_folder("XDG_DATA_HOME", ".local/share")


def _running_links() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state") / "running"


def find_running() -> "DataFolder | None":
    """Returns the default stack if it runs, or else the one that was started last."""
    links = sorted(_running_links().glob("*"), reverse=True)
    return next((f for f in map(DataFolder, [default_data_dir(), *links]) if f.is_running()), None)


def port_is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False


def free_port(*preferred: int | None, taken: frozenset[int] = frozenset()) -> int:
    """Returns the first preferred port that is free, or else a random one."""
    candidates = [*filter(None, preferred), *SystemRandom().sample(_PORT_RANGE, 200)]
    return next(port for port in candidates if port not in taken and port_is_free(port))


def _check_can_listen_on(host: str) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.bind((host, 0))
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}: {error.strerror}. Try 0.0.0.0.") from None


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.logs = self.path / "logs"
        self._state_file = self.path / "stack.json"
        self._lock_file = self.path / "lock"

    def exists(self) -> bool:
        """Says whether a stack has been set up here."""
        return self._state_file.exists()

    def load(self) -> StackState:
        return StackState.model_validate_json(self._state_file.read_bytes())

    def save(self, state: StackState) -> None:
        self.write_private(self._state_file.name, state.model_dump_json(indent=2))

    def write_private(self, name: str, content: str) -> Path:
        """Atomically writes a file in the folder that only this user can read."""
        temporary = self.path / f"{name}.new"
        with open(temporary, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return temporary.replace(self.path / name)

    def is_running(self) -> bool:
        """Says whether a stack holds the folder's lock."""
        try:
            with self._lock_file.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError) and self.exists()
        return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the folder, so that no second stack starts from it."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.logs.mkdir(mode=0o700, exist_ok=True)
            lock = self._lock_file.open("w")
        except OSError as error:
            raise SetupError(f"Cannot use {self.path} as a data folder: {error}") from None
        link = _running_links() / str(time.time_ns())
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(f"A stack is already running from {self.path}.") from None
            with suppress(OSError):  # the link only helps other commands to find this stack
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.path)
            try:
                yield
            finally:
                with suppress(OSError):
                    link.unlink()

    def prepare(
        self,
        models: list[str],
        api_port: int | None,
        host: str = LOOPBACK,
        sources: Sequence[str] = (),
    ) -> StackState:
        """Chooses the ports and saves the state.

        The last start's ports are reused if they are free, so that exported settings stay valid.
        """
        state = self.load() if self.exists() else StackState()
        _check_can_listen_on(host)
        if api_port and not port_is_free(api_port):
            raise SetupError(f"Port {api_port} is in use. Choose another with --port.")
        ports = {"api": free_port(api_port, state.ports.get("api"), DEFAULT_API_PORT)}
        for name in _PORTS:
            ports[name] = free_port(state.ports.get(name), taken=frozenset(ports.values()))
        state.settings = settings_to_keep(state)
        state.ports, state.models, state.host, state.sources = ports, models, host, list(sources)
        self.save(state)
        return state

    def environment(self, with_aws: bool | None = None) -> dict[str, str]:
        """Returns the variables that point a command or a component at this stack.

        By default they include AWS_*, unless the stack needs the user's own AWS_* for `--source`.
        """
        state = self.load()
        with_aws = not state.sources if with_aws is None else with_aws
        return service_variables(state) | (aws_variables(state) if with_aws else {})
