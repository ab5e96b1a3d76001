"""A token bucket for each key. It is kept in this process, so it works while Redis is down."""

import math
import time

from omnispool.errors import Code, Refusal


class RateLimiter:
    """Counts each key's requests."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, key_id: str, per_minute: int) -> None:
        """Counts one request, or refuses it.

        A minute's worth may come at once, and a limit of 0 is none.
        """
        if not per_minute:
            return
        now = time.monotonic()
        tokens, filled_at = self._buckets.get(key_id, (per_minute, now))
        tokens = min(per_minute, tokens + (now - filled_at) * per_minute / 60)
        if tokens < 1:
            raise Refusal(
                Code.RATE_LIMITED,
                f"This key may make {per_minute} requests a minute. Wait for Retry-After seconds; "
                "to follow a job, use `?wait=60` in place of polling.",
                status=429,
                retry_after=math.ceil((1 - tokens) * 60 / per_minute),
            )
        self._buckets[key_id] = (tokens - 1, now)
