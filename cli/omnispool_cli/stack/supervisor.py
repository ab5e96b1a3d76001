"""Starting components, restarting those that die, and stopping them in order."""

import signal
import time
from collections.abc import Callable

from omnispool.errors import SetupError
from omnispool.runtime.memory import MEMORY_REMEDY
from omnispool_cli.stack.component import Component
from omnispool_cli.terminal import console, print_note, without_control_characters

_POLL_SECONDS = 0.1
_NOTE_SECONDS = 20
_SERVER_START_SECONDS = 180
_MAX_RESTART_PAUSE_SECONDS = 60
_STABLE_SECONDS = 120


class Supervisor:
    """Runs the components of a local stack, in stages that start and stop together."""

    def __init__(self) -> None:
        self._stages: list[list[Component]] = []
        self._watched: list[Component] = []
        self._later: list[tuple[Component, Callable[[], str]]] = []
        # Maps a component's name to when it last died, and the seconds of pause before its restart.
        self._restarts: dict[str, tuple[float, float]] = {}
        self._due: dict[str, float] = {}

    def start(self, components: list[Component]) -> None:
        """Starts a stage and waits until it is ready. It will stop before the earlier stages."""
        self._stages.append(components)
        for component in components:
            component.start()
        for component in components:
            self._wait_until_ready(component, _SERVER_START_SECONDS)

    def add(self, component: Component, doing: Callable[[], str]) -> None:
        """Starts one more component in the latest stage, and waits for as long as it takes."""
        self._stages[-1].append(component)
        component.start()
        try:
            self._wait_until_ready(component, float("inf"), doing)
        except SetupError as error:
            component.on_failed_start(error.message)
            component.kill()
            raise

    def restart(self, components: list[Component]) -> None:
        """Starts running components afresh, so that they read a changed environment."""
        for component in components:
            self._watched.remove(component)
            component.ask_to_stop()
        for component in components:
            component.wait_or_kill()
            component.start()
        for component in components:
            self._wait_until_ready(component, _SERVER_START_SECONDS)

    def add_later(self, component: Component, doing: Callable[[], str]) -> None:
        """Queues a component for `supervise` to start. A failure to start it is not fatal."""
        self._later.append((component, doing))

    def _wait_until_ready(
        self, component: Component, limit_seconds: float, doing: Callable[[], str] | None = None
    ) -> None:
        """Shows progress until the component is ready, and from then on restarts it if it dies."""
        started = noted = time.monotonic()
        with console.status("") as spinner:
            while not component.is_ready():
                waited = time.monotonic() - started
                if not component.running or waited > limit_seconds:
                    raise _failure_to_start(component)
                note = without_control_characters(
                    f"{component.name}: {doing() if doing else 'starting'} ({waited:.0f} s)"
                )
                spinner.update(note)
                if not console.is_terminal and time.monotonic() - noted > _NOTE_SECONDS:
                    noted = time.monotonic()
                    print_note(note)
                self._restart_dead()
                time.sleep(_POLL_SECONDS * (5 if doing else 1))
        self._watched.append(component)
        print_note(f"{component.name} is ready.", "green")

    def supervise(self) -> None:
        """Starts what was left for later, and restarts what dies, until it is interrupted."""
        for component, doing in self._later:
            try:
                self.add(component, doing)
            except SetupError as error:
                report_going_on_without(component, error)
        while True:
            self._restart_dead()
            time.sleep(2 * _POLL_SECONDS)

    def _restart_dead(self) -> None:
        now = time.monotonic()
        for component in self._watched:
            if component.process and not component.running:
                killer = component.killed_by
                how = f"was killed by {killer.name}" if killer else "stopped"
                print_note(
                    f"{component.name} {how}, and will be restarted. {_on_memory(component)}"
                    f"Its log: {component.log}",
                    "yellow",
                )
                component.kill()
                last, pause = self._restarts.get(component.name, (0, 0))
                pause = (
                    min(2 * pause, _MAX_RESTART_PAUSE_SECONDS)
                    if now - last < _STABLE_SECONDS
                    else 0
                )
                self._restarts[component.name] = (now, pause or 0.5)
                self._due[component.name] = now + (pause or 0.5)
            elif component.process is None and now >= self._due[component.name]:
                component.start()

    def stop(self) -> None:
        """Stops every stage, the latest first."""
        for stage in reversed(self._stages):
            for component in stage:
                component.ask_to_stop()
            for component in stage:
                component.wait_or_kill()

    def hurry(self) -> None:
        """Signals the workers again, which makes them requeue their running jobs at once."""
        for component in self._stages[-1] if self._stages else []:
            component.ask_to_stop()


def report_going_on_without(component: Component, error: SetupError) -> None:
    print_note(error.message, "red")
    print_note(f"Going on without {component.name}. Its jobs wait for the next start.", "red")


def _on_memory(component: Component) -> str:
    """Returns an out-of-memory hint after a SIGKILL, since the OOM killer leaves no log line."""
    is_likely = component.killed_by == signal.SIGKILL
    return f"Memory has probably run out. {MEMORY_REMEDY} " if is_likely else ""


def _failure_to_start(component: Component) -> SetupError:
    what = "did not come up" if component.running else "stopped while starting"
    if component.killed_by:
        what = f"was killed by {component.killed_by.name} while starting"
    elif (last_line := component.log_tail(1)).startswith("Error: "):  # the component's own reason
        print_note(f"{component.name} {what}. Its log: {component.log}", "red")
        return SetupError(last_line.removeprefix("Error: "))
    if on_memory := _on_memory(component):
        return SetupError(f"{component.name} {what}. {on_memory}Its log: {component.log}")
    return SetupError(
        f"{component.name} {what}. The end of {component.log}:\n{component.log_tail(12)}"
    )
