"""Is work flowing, and if not, why? Pure."""

from dataclasses import dataclass

from omnispool.store.statistics import Backlog
from omnispool.store.workers import WorkerReport
from omnispool_api.dashboard.rendering import span

# Longer than lost work takes to be found and published again.
_STUCK_SECONDS = 30


@dataclass(frozen=True)
class Banner:
    """Holds one message at the top of the overview, and perhaps a command that would help."""

    level: str
    text: str
    command: str | None = None


def diagnose(
    backlogs: dict[str, Backlog], workers: list[WorkerReport], down: list[str]
) -> list[Banner]:
    """Says whether work is flowing.

    `workers` are newest first, and `down` names the services that do not answer.
    """
    banners = [
        Banner("bad", f"{name} is not answering. Jobs are safe, and go on when it is back.")
        for name in down
    ]
    for model, backlog in backlogs.items():
        own_workers = [worker for worker in workers if worker.model == model]
        has_queue = backlog.queued or backlog.queued_steps
        banner = _why_waiting(model, backlog, own_workers, down) if has_queue else None
        if banner:
            banners.append(banner)
    if banners:
        return banners
    if any(backlog.queued or backlog.running for backlog in backlogs.values()):
        return [Banner("good", "Work is flowing.")]
    if any(worker.state == "ready" for worker in workers):
        return [Banner("good", "Nothing is waiting, and workers are ready.")]
    return [Banner("warn", "Nothing is waiting, and no worker is ready.")]


def _why_waiting(
    model: str, backlog: Backlog, workers: list[WorkerReport], down: list[str]
) -> Banner | None:
    count, what = (backlog.queued, "job") if backlog.queued else (backlog.queued_steps, "step")
    waiting = f"{count:,} {what}{' waits' if count == 1 else 's wait'} for {model}"
    if ready := [worker for worker in workers if worker.state == "ready"]:
        idle = backlog.running < sum(worker.details.slots for worker in ready) / 2
        if idle and backlog.oldest_seconds > _STUCK_SECONDS and not backlog.per_minute and not down:
            return Banner(
                "bad",
                f"{waiting}, one for {span(backlog.oldest_seconds)}, though it has free slots. "
                "Is a scheduler running?",
                "omnispool scheduler",
            )
        return None
    for worker in workers:
        if worker.state in ("loading", "restarting"):
            return Banner("warn", f"{waiting}, whose worker is {worker.state}.")
    if workers and workers[0].state == "failed":
        return Banner("bad", f"{waiting}, whose worker failed: {workers[0].details.error}")
    return Banner(
        "bad", f"{waiting}, which no worker hosts. Start one:", f"omnispool worker --model {model}"
    )
