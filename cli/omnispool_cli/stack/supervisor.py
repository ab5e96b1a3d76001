"""Starting parts, restarting those that die, and stopping them in order."""

import time
from collections.abc import Callable

from omnispool.errors import SetupError
from omnispool_cli.stack.component import Part
from omnispool_cli.terminal import console, inert, say

_POLL_SECONDS = 0.1
_NOTE_SECONDS = 20
_MAX_RESTART_PAUSE_SECONDS = 60
_STABLE_SECONDS = 120


class Supervisor:
    def __init__(self) -> None:
        self._stages: list[list[Part]] = []
        self._watched: list[Part] = []
        self._restarts: dict[str, tuple[float, float]] = {}  # when last, and the pause before it
        self._due: dict[str, float] = {}

    def start(self, parts: list[Part]) -> None:
        """Parts of one stage stop together, and before those of the stages that came earlier."""
        self._stages.append(parts)
        for part in parts:
            part.start()

    def add(self, part: Part) -> None:
        self._stages[-1].append(part)
        part.start()

    def wait_until_ready(
        self, part: Part, limit_seconds: float, doing: Callable[[], str] | None = None
    ) -> None:
        started = noted = time.monotonic()
        with console.status("") as spinner:
            while not part.is_ready():
                waited = time.monotonic() - started
                if not part.running or waited > limit_seconds:
                    what = "did not come up" if part.running else "stopped while starting"
                    raise SetupError(
                        f"{part.name} {what}. The end of {part.log}:\n{part.log_tail(12)}"
                    )
                note = inert(f"{part.name}: {doing() if doing else 'starting'} ({waited:.0f} s)")
                spinner.update(note)
                if not console.is_terminal and time.monotonic() - noted > _NOTE_SECONDS:
                    noted = time.monotonic()
                    say(note)
                self._restart_dead()
                time.sleep(_POLL_SECONDS * (5 if doing else 1))
        self._watched.append(part)
        say(f"{part.name} is ready.", "green")

    def supervise(self) -> None:
        while True:
            self._restart_dead()
            time.sleep(2 * _POLL_SECONDS)

    def _restart_dead(self) -> None:
        now = time.monotonic()
        for part in self._watched:
            if part.process and not part.running:
                say(f"{part.name} stopped, and will be restarted. Its log: {part.log}", "yellow")
                part.kill()
                last, pause = self._restarts.get(part.name, (0, 0))
                pause = (
                    min(2 * pause, _MAX_RESTART_PAUSE_SECONDS)
                    if now - last < _STABLE_SECONDS
                    else 0
                )
                self._restarts[part.name] = (now, pause or 0.5)
                self._due[part.name] = now + (pause or 0.5)
            elif part.process is None and now >= self._due[part.name]:
                part.start()

    def stop(self) -> None:
        for stage in reversed(self._stages):
            for part in stage:
                part.ask_to_stop()
            for part in stage:
                part.wait_or_kill()

    def hurry(self) -> None:
        """A worker that is signalled again hands its jobs back without waiting for them."""
        for part in self._stages[-1] if self._stages else []:
            part.ask_to_stop()
