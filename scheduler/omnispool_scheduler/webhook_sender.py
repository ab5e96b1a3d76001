"""Delivering the webhooks in the outbox, signed as Standard Webhooks specifies."""

import asyncio
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit

import structlog
from standardwebhooks.webhooks import Webhook
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from omnispool.errors import Code, OmnispoolError, Outage, PermanentFault, TransientFault
from omnispool.net.outbound import guarded_request
from omnispool.runtime.budgets import leaves_room
from omnispool.schemas.results import Notice
from omnispool.settings import Settings
from omnispool.store import outbox
from omnispool.store.database import Database
from omnispool.text import redact, storable
from omnispool_scheduler.metrics import WEBHOOKS

log = structlog.get_logger()

MAX_DELAY_SECONDS = 4 * 3600
_AT_ONCE = 100
_POLL_SECONDS = 0.25


class _ErrorResponse(TransientFault):
    """The receiver answered with an error status, and perhaps with a Retry-After header."""

    def __init__(self, status: int, retry_after: str) -> None:
        super().__init__(Code.FETCH_FAILED, f"The receiver answered {status}.")
        self.retry_after = 0.0
        with suppress(InvalidHeader, ValueError, OverflowError):
            self.retry_after = Retry().parse_retry_after(retry_after)


class _InFlight:
    """Counts the deliveries in progress, to share the `_AT_ONCE` connections fairly.

    A receiver (a webhook's destination) that never answers ties up connections until they time out.
    So no owner may take every connection, and no receiver may take all of its owner's share.
    """

    def __init__(self, under_way: Iterable[outbox.Delivery]) -> None:
        self.free = _AT_ONCE
        self.by_owner: Counter[str] = Counter()
        self._by_receiver: Counter[tuple[str, str]] = Counter()
        for delivery in under_way:
            self.fill(delivery.owner, delivery.receiver)

    def fill(self, owner: str, receiver: str) -> None:
        self.free -= 1
        self.by_owner[owner] += 1
        self._by_receiver[owner, receiver] += 1

    def has_room(self, owner: str, receiver: str) -> bool:
        # Count the receiver's deliveries twice, so that it reaches its limit before its owner does.
        held = self.by_owner[owner] + self._by_receiver[owner, receiver]
        return leaves_room(held, self.free)

    def full_receivers(self) -> list[tuple[str, str]]:
        return [receiver for receiver in self._by_receiver if not self.has_room(*receiver)]


def _take_in_turn(
    database: Database, in_flight: _InFlight, hold_seconds: float
) -> list[outbox.Delivery]:
    """Claims due deliveries fairly: the owner with the fewest in progress goes next."""
    lines: defaultdict[str, deque[outbox.DueDelivery]] = defaultdict(deque)
    for due in outbox.find_due(database, in_flight.free, in_flight.full_receivers()):
        lines[due.owner].append(due)
    chosen = []
    while lines and in_flight.free:
        owner = min(lines, key=lambda owner: in_flight.by_owner[owner])
        due = lines[owner].popleft()
        if in_flight.has_room(owner, due.receiver):
            in_flight.fill(owner, due.receiver)
            chosen.append(due.id)
        if not lines[owner]:
            del lines[owner]
    return outbox.take(database, chosen, hold_seconds) if chosen else []


async def send_webhooks(
    database: Database, settings: Settings, wait_for_work: Callable[[], None]
) -> None:
    """Sends webhooks for ever. They run concurrently, so a slow receiver delays no other."""
    sending: dict[asyncio.Task[None], outbox.Delivery] = {}
    for outcome in ("delivered", "postponed", "given_up"):
        WEBHOOKS.labels(outcome)  # start at zero, or Prometheus misses the first increase
    hold_seconds = settings.webhook_timeout_seconds + 5
    while True:
        await asyncio.to_thread(wait_for_work)
        in_flight, due = _InFlight(sending.values()), []
        with suppress(Outage):
            due = await asyncio.to_thread(_take_in_turn, database, in_flight, hold_seconds)
        for delivery in due:
            task = asyncio.create_task(deliver(database, settings, delivery))
            sending[task] = delivery
            task.add_done_callback(sending.pop)
        await asyncio.sleep(_POLL_SECONDS)


async def deliver(database: Database, settings: Settings, delivery: outbox.Delivery) -> None:
    """Makes one attempt, and then removes the delivery from the outbox or postpones it."""
    failure = None
    # If the outcome cannot be saved, the claim on the delivery expires and it is sent again.
    with suppress(Outage):
        try:
            await _post(delivery, settings)
        except OmnispoolError as error:
            # The URL may hold secrets. The message is safe to log, as it names only the host.
            about = {"job_id": delivery.job_id, "host": urlsplit(delivery.url).hostname}
            log.warning("webhook not delivered", **about, code=error.code, reason=error.message)
            if isinstance(error, TransientFault) and delivery.attempt < settings.webhook_attempts:
                delay = settings.webhook_retry_seconds * 2 ** min(delivery.attempt - 1, 30)
                asked = error.retry_after if isinstance(error, _ErrorResponse) else 0
                delay = min(max(delay, asked), MAX_DELAY_SECONDS) * random.uniform(1, 1.25)
                WEBHOOKS.labels("postponed").inc()
                await asyncio.to_thread(outbox.postpone, database, delivery, delay)
                return
            failure = Notice(code=error.code, message=redact(storable(error.message)))
        WEBHOOKS.labels("given_up" if failure else "delivered").inc()
        await asyncio.to_thread(outbox.settle, database, delivery, failure)


async def _post(delivery: outbox.Delivery, settings: Settings) -> None:
    sent_at = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": Webhook(delivery.secret).sign(delivery.id, sent_at, delivery.body),
    }
    try:
        async with (
            asyncio.timeout(settings.webhook_timeout_seconds),
            guarded_request(
                "POST",
                delivery.url,
                settings.allowed_networks,
                headers,
                delivery.body.encode(),
                settings.webhook_timeout_seconds,
                follow_redirects=settings.webhook_follow_redirects,
            ) as response,
        ):
            status = response.status_code  # the body is never read
    except TimeoutError:
        raise TransientFault(Code.FETCH_FAILED, "The receiver did not answer in time.") from None
    if status == 410:
        raise PermanentFault(Code.FETCH_FAILED, "The receiver answered 410.")
    if not 200 <= status < 300:
        raise _ErrorResponse(status, response.headers.get("Retry-After", ""))
