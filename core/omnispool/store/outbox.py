"""The transactional outbox of webhooks that are still to be delivered."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, delete, func, insert, select, true, tuple_, update

from omnispool.ids import new_id
from omnispool.schemas.results import Notice
from omnispool.store.database import Database, now
from omnispool.store.tables import DeliveryRow, EventRow, OwnerRow

# A webhook's "receiver" is the host and port of its URL.
_RECEIVER = func.split_part(DeliveryRow.url, "/", 3)


@dataclass(frozen=True)
class DueDelivery:
    id: str
    owner: str
    receiver: str


@dataclass(frozen=True)
class Delivery:
    id: str
    job_id: str | None
    run: int
    owner: str
    receiver: str
    url: str
    body: str
    attempt: int
    secret: str


def enqueue_webhook(
    connection: Connection,
    kind: Literal["job", "ingestion"],
    ended: Row[Any],
    url: str,
    data: Any,
    is_correction: bool = False,
) -> None:
    """Queues a webhook. Call it in the transaction that ends or corrects the job or ingestion."""
    body = {
        "type": f"{kind}.{'corrected' if is_correction else ended.status}",
        "timestamp": (ended.corrected_at if is_correction else ended.finished_at).isoformat(),
        "data": data,
    }
    connection.execute(
        insert(DeliveryRow).values(
            id=new_id("msg"),
            job_id=ended.id if kind == "job" else None,
            run=ended.run,
            owner=ended.owner,
            url=url,
            body=json.dumps(body),
        )
    )


def find_due(
    database: Database, limit: int, except_receivers: Collection[tuple[str, str]]
) -> list[DueDelivery]:
    """Returns the oldest `limit` due deliveries for each of up to `limit` owners.

    `except_receivers` holds the (owner, receiver) pairs to leave out.
    """
    is_due = (DeliveryRow.owner == OwnerRow.name) & (DeliveryRow.due_at <= now())
    owners = (
        select(OwnerRow.name)
        .where(select(DeliveryRow.id).where(is_due).exists())
        .order_by(func.random())  # so that no owner is left out for long
        .limit(limit)
        .subquery()
    )
    oldest = (
        select(DeliveryRow.id, DeliveryRow.owner, _RECEIVER)
        .where(DeliveryRow.owner == owners.c.name, DeliveryRow.due_at <= now())
        .where(tuple_(DeliveryRow.owner, _RECEIVER).not_in(except_receivers))
        .order_by(DeliveryRow.due_at)
        .limit(limit)
        .lateral()
    )
    with database.transaction() as connection:
        rows = connection.execute(select(oldest).select_from(owners.join(oldest, true())))
        return [DueDelivery(*row) for row in rows]


def take(database: Database, ids: Collection[str], hold_seconds: float) -> list[Delivery]:
    """Claims the deliveries among `ids` that no other scheduler has claimed.

    Each becomes due again after `hold_seconds`, in case this scheduler dies while sending it.
    """
    due = (
        select(DeliveryRow.id)
        .where(DeliveryRow.id.in_(ids), DeliveryRow.due_at <= now())
        .with_for_update(skip_locked=True)
        .cte()
    )
    with database.transaction() as connection:
        rows = connection.execute(
            update(DeliveryRow)
            .where(DeliveryRow.id == due.c.id, DeliveryRow.owner == OwnerRow.name)
            .values(due_at=now(hold_seconds), attempts=DeliveryRow.attempts + 1)
            .returning(
                DeliveryRow.id,
                DeliveryRow.job_id,
                DeliveryRow.run,
                DeliveryRow.owner,
                _RECEIVER,
                DeliveryRow.url,
                DeliveryRow.body,
                DeliveryRow.attempts,
                OwnerRow.webhook_secret,
            )
        )
        return [Delivery(*row) for row in rows]


def postpone(database: Database, delivery: Delivery, seconds: float) -> None:
    with database.transaction() as connection:
        connection.execute(
            update(DeliveryRow).where(DeliveryRow.id == delivery.id).values(due_at=now(seconds))
        )


def settle(database: Database, delivery: Delivery, error: Notice | None) -> None:
    """Removes a delivery from the outbox, and records the outcome in its job's history."""
    with database.transaction() as connection:
        removed = connection.execute(delete(DeliveryRow).where(DeliveryRow.id == delivery.id))
        if removed.rowcount and delivery.job_id:
            connection.execute(
                insert(EventRow).values(
                    job_id=delivery.job_id,
                    type="webhook_failed" if error else "webhook_delivered",
                    run=delivery.run,
                    attempt=delivery.attempt,
                    error_code=error.code if error else None,
                    error_message=error.message if error else None,
                )
            )
