"""Requeuing the steps of workers that have stopped renewing their leases."""

import time

import structlog

from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.jobs import transitions

log = structlog.get_logger()

_SLOW_SECONDS = 2


class Rescuer:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._hold_until = 0.0

    def __call__(self) -> None:
        # While Postgres was down or slow, workers probably could not renew their leases either.
        # Give them one lease period to do so before taking their steps away.
        started, reached = time.monotonic(), False
        try:
            self._database.ping()
            reached = time.monotonic() - started < _SLOW_SECONDS
        finally:
            if not reached:
                self._hold_until = time.monotonic() + self._settings.lease_seconds
        if time.monotonic() < self._hold_until:
            return
        rescued = transitions.rescue_expired(self._database, self._settings)
        if rescued:
            log.warning("leases expired", jobs=rescued)
