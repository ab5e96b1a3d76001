"""Limits each API key's request rate."""

import math
import time

from omnispool.errors import Code, Refusal


class RateLimiter:
    """A token bucket for each API key, kept in this process so that it works without Redis."""

    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, key_id: str, per_minute: int) -> None:
        """Counts one request, or refuses it with 429.

        A whole minute's requests may come in one burst. A `per_minute` of 0 means no limit.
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
