"""Estimating an ingestion's hours of media and its time left, from sums in its tally.

Each item is listed with a weight, such as its bytes. Finished items show how many seconds of
media a unit of weight holds, and how long a unit takes to process.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select

from omnispool.ingestions.spec import Item
from omnispool.schemas.ingestions import Estimate
from omnispool.store.database import now
from omnispool.store.tables import JobRow

# The processing rate is an exponential moving average, with this time constant.
_RATE_SECONDS = 120


def sums_of_listed(items: list[Item]) -> dict[str, float]:
    return {
        "weight": sum(item.weight or 0 for item in items),
        "weight_in_seconds": sum(item.weight or 0 for item in items if item.weighs_its_seconds),
    }


def sums_of_done(connection: Connection, items: list[Item]) -> dict[str, float]:
    """Returns the weight and media seconds to add to the tally for succeeded and reused items."""
    done = [item for item in items if item.weight and item.state in ("succeeded", "reused")]
    if not done:
        return {}
    jobs = select(JobRow.id, JobRow.media_seconds)
    jobs = jobs.where(JobRow.id == func.any([item.job_id for item in done]))
    seconds = {job.id: job.media_seconds or 0 for job in connection.execute(jobs)}
    return {
        "done_weight": sum(item.weight or 0 for item in done),
        "done_seconds": sum(seconds.get(item.job_id or "", 0) for item in done),
    }


def change_of_rate(
    connection: Connection, tally: Mapping[str, float], ended: list[Item], started_at: datetime
) -> dict[str, float]:
    """Returns the increments that add the `ended` items to the average processing rate.

    The rate is a moving average, kept in the ingestion's `tally`. `started_at` is when the first of
    the items' jobs started. Earlier time is not counted, to leave out pauses and waits for a
    worker.
    """
    old: Mapping[str, float] = defaultdict(float, tally)
    moment = connection.execute(select(now())).scalar_one().timestamp()
    seconds = max(0, moment - max(old["rate_as_of"], started_at.timestamp()))
    faded = 1 - math.exp(-seconds / _RATE_SECONDS)
    return {
        "rate_as_of": moment - old["rate_as_of"],
        "rate_seconds": seconds - faded * old["rate_seconds"],
        "rate_weight": sum(item.weight or 0 for item in ended) - faded * old["rate_weight"],
    }


def estimate_of(ingestion: Row[Any]) -> Estimate | None:
    """Returns None until something is known of the media's length."""
    tally: Mapping[str, float] = defaultdict(float, ingestion.tally)
    if tally["done_weight"]:
        media_seconds = tally["done_seconds"] / tally["done_weight"]
    elif tally["weight"] and math.isclose(tally["weight"], tally["weight_in_seconds"]):
        media_seconds = 1
    else:
        return None
    waiting = tally["pending"] + tally["active"] + tally["planned"]
    share = waiting / max(1, waiting + tally["failed"] + tally["cancelled"])
    left = max(0, tally["weight"] - tally["done_weight"]) * share
    unsampled = ingestion.listing.get("unsampled_weight", 0)
    pace = tally["rate_seconds"] / tally["rate_weight"] if tally["rate_weight"] > 0 else None
    seconds_left = None if pace is None else round(left * pace, 1)
    return Estimate(
        hours=round((tally["done_seconds"] + (left + unsampled) * media_seconds) / 3600, 6),
        seconds_left=0 if ingestion.finished_at else seconds_left,
        seconds_for_the_rest=round(unsampled * pace, 1) if unsampled and pace else None,
    )
