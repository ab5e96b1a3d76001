"""How full the engine has been, for metrics and for `omnispool bench`."""

import time

from omnispool_worker.metrics import ENGINE_BUSY_SECONDS, ENGINE_FULL_SECONDS


class Occupancy:
    """Counts the requests in the engine, and adds up how long it has been busy and how full."""

    def __init__(self, model: str) -> None:
        self.requests, self.batch_size = 0, 1
        self.busy_seconds = 0.0  # time with at least one request in the engine
        self.full_seconds = 0.0  # busy time, weighted by how full the batch was
        self._busy_metric = ENGINE_BUSY_SECONDS.labels(model)
        self._full_metric = ENGINE_FULL_SECONDS.labels(model)
        self._changed_at = 0.0

    def change(self, by: int) -> None:
        """Notes that requests have entered or left."""
        now = time.monotonic()
        if self.requests:
            busy = now - self._changed_at
            full = busy * min(1, self.requests / self.batch_size)
            self.busy_seconds += busy
            self.full_seconds += full
            self._busy_metric.inc(busy)
            self._full_metric.inc(full)
        self.requests, self._changed_at = self.requests + by, now
