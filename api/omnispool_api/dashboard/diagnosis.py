"""The banners that say whether jobs are being processed, and if not, why.

Every `workers` argument must be sorted newest first.
"""

from collections.abc import Sequence

from omnispool.store.ingestions.browsing import OpenIngestion
from omnispool.store.statistics import Backlog
from omnispool.store.workers import WorkerReport
from omnispool.text import counted
from omnispool_api.dashboard.notices import Banner
from omnispool_api.dashboard.rendering import span

# A queue is reported as stuck if a job has waited this long although workers have free slots. The
# scheduler needs less time than this to find lost work and queue it again.
_STUCK_SECONDS = 30
# An engine that makes no progress for this long gets a banner. It is only a warning, since a
# healthy engine on a CPU may spend this long on one large batch.
_STANDSTILL_SECONDS = 20
NO_SCHEDULER = Banner(
    "bad",
    "No scheduler is answering, so ingestions, retries and webhooks wait.",
    "omnispool scheduler",
)


def diagnose(
    backlogs: dict[str, Backlog],
    workers: list[WorkerReport],
    down: list[str],
    has_scheduler: bool = True,
    ingestions: Sequence[OpenIngestion] = (),
) -> list[Banner]:
    """Returns the overview's banners. `down` names the services that do not answer."""
    banners = [
        Banner("bad", f"{name} is not answering. Jobs are safe, and go on when it is back.")
        for name in down
    ]
    if not has_scheduler:
        banners.append(NO_SCHEDULER)
    is_explained = bool(banners)
    for model, backlog in backlogs.items():
        own = [worker for worker in workers if worker.model == model]
        found = [_lost_with_a_worker(model, backlog, own), _why_waiting(model, backlog, own)]
        found.append(None if is_explained else _stuck(model, backlog, own))
        banners += [*filter(None, found), *standstills(own)]
    setbacks = dict.fromkeys(filter(None, (ingestion.setback for ingestion in ingestions)))
    banners += [Banner("warn", f"An ingestion is held up. {text}") for text in list(setbacks)[:3]]
    has_work = any(
        each.queued or each.running or each.queued_steps or each.held_by
        for each in backlogs.values()
    )
    if has_work and not banners:
        banners.append(Banner("good", "Work is flowing."))
    if paused := sum(ingestion.is_paused for ingestion in ingestions):
        banners.append(Banner("warn", f"{_are(paused, 'ingestion')} paused."))
    listing = sum(ingestion.is_listing and not ingestion.is_paused for ingestion in ingestions)
    if listing and not has_work:
        banners.append(Banner("info", f"{_are(listing, 'ingestion')} yet to be listed."))
    return banners or [_at_rest(workers)]


def _are(count: int, noun: str) -> str:
    return f"{counted(count, noun)} {'is' if count == 1 else 'are'}"


def _at_rest(workers: list[WorkerReport]) -> Banner:
    if loading := sorted({worker.model for worker in workers if worker.state == "loading"}):
        return Banner("info", f"Nothing is waiting. Loading {', '.join(loading)}.")
    if any(worker.state == "ready" for worker in workers):
        return Banner("good", "Nothing is waiting, and workers are ready.")
    if workers and workers[0].state == "failed":
        return Banner("bad", f"The worker of {workers[0].model} failed: {workers[0].details.error}")
    return Banner("warn", "Nothing is waiting, and no worker is ready.")


def living_worker_ids(workers: list[WorkerReport]) -> set[str]:
    return {worker.id for worker in workers if worker.is_alive}


def standstills(workers: list[WorkerReport]) -> list[Banner]:
    return [
        Banner(
            "warn",
            f"An engine of {worker.model} has made no progress for {span(seconds)}, and may hang. "
            "If that lasts, it is restarted and its jobs are tried again.",
        )
        for worker in workers
        if worker.is_alive and (seconds := worker.details.standstill_seconds) >= _STANDSTILL_SECONDS
    ]


def _lost_with_a_worker(model: str, backlog: Backlog, workers: list[WorkerReport]) -> Banner | None:
    living = living_worker_ids(workers)
    count = sum(jobs for worker, jobs in backlog.held_by.items() if worker not in living)
    if not count:
        return None
    text = f"A worker of {model} is gone with {counted(count, 'job')}, which will be queued again."
    if living:
        return Banner("warn", text)
    return Banner("bad", f"{text} No other hosts it. Start one:", _start_command(model))


def _waiting(model: str, backlog: Backlog) -> str:
    count, what = (backlog.queued, "job") if backlog.queued else (backlog.queued_steps, "step")
    return f"{counted(count, what)} {'waits' if count == 1 else 'wait'} for {model}"


def _why_waiting(model: str, backlog: Backlog, workers: list[WorkerReport]) -> Banner | None:
    has_queue = backlog.queued or backlog.queued_steps
    return without_a_worker(_waiting(model, backlog), model, workers, True) if has_queue else None


def _stuck(model: str, backlog: Backlog, workers: list[WorkerReport]) -> Banner | None:
    ready = [worker.details for worker in workers if worker.state == "ready"]
    # Count a job's wait only from when a worker was ready to take it.
    ready_for = max((details.ready_seconds or 0 for details in ready), default=0)
    passed_over = min(backlog.oldest_seconds, ready_for)
    has_room = (
        max(backlog.running, backlog.held_by.total()) < sum(details.slots for details in ready) / 2
    )
    # Steps waiting behind a busy worker do not count as stuck: a worker limits how many parts of
    # long recordings it transcribes at once, even if it has free slots.
    is_moving = backlog.pace.jobs_a_minute or (backlog.held_by and not backlog.queued)
    if passed_over <= _STUCK_SECONDS or not has_room or is_moving:
        return None
    return Banner(
        "bad",
        f"{_waiting(model, backlog)}, one for {span(backlog.oldest_seconds)}, though it has free "
        "slots. Check that its workers and the scheduler use the same Redis.",
    )


def _start_command(model: str) -> str:
    return f"omnispool worker --model {model}"


def without_a_worker(
    waiting: str, model: str, workers: list[WorkerReport], for_an_admin: bool
) -> Banner | None:
    """Explains why the model has no ready worker, or returns None if it has one.

    `waiting` is the start of the banner's sentence, such as "3 jobs wait for whisper-tiny".
    """
    states = {worker.state for worker in workers}
    if "ready" in states:
        return None
    if "loading" in states:
        return Banner("info", f"{waiting}, whose worker is loading.")
    if "restarting" in states:
        return Banner("warn", f"{waiting}, whose worker is restarting.")
    if workers and workers[0].state == "failed":
        cause = f": {workers[0].details.error}" if for_an_admin else ". Tell the operator."
        return Banner("bad", f"{waiting}, whose worker failed{cause}")
    text = f"{waiting}, which no worker hosts."
    if for_an_admin:
        return Banner("bad", f"{text} Start one:", _start_command(model))
    return Banner("bad", f"{text} Ask the operator to start one.")
