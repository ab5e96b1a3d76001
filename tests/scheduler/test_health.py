import threading

import httpx
import pytest

from omnispool_cli.stack.folder import free_port
from omnispool_scheduler.health import Health
from tests.support.cluster import eventually
from tests.support.databases import separate_url
from tests.support.production import listens


def test_a_loop_that_gives_no_sign_of_life_is_noticed(monkeypatch):
    clock = [0]
    monkeypatch.setattr(
        "omnispool_scheduler.health.time", type("Clock", (), {"monotonic": lambda: clock[0]})
    )
    health = Health(lease_seconds=1000)
    health.watch(threading.current_thread().name, 600)
    health.watch("collect", 600)
    clock[0] = 601
    health.heartbeat()
    assert not health.is_good()
    health.heartbeat("collect")
    assert health.is_good()


@pytest.mark.lengthy
@pytest.mark.slow
def test_healthz_fails_while_postgres_takes_no_writes(cluster, empty):
    def set_read_only(value):
        cluster.sql(f"ALTER DATABASE separate SET default_transaction_read_only = {value}")
        cluster.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'separate'"
        )

    def until_status(status):
        url = f"http://127.0.0.1:{port}/healthz"
        eventually(lambda: listens(port) and httpx.get(url).status_code == status, 30)

    port = free_port()
    scheduler = cluster.scheduler(
        database_url=separate_url(cluster), metrics_port=port, lease_seconds=1
    )
    with cluster.running(scheduler):
        until_status(200)
        set_read_only("on")
        until_status(503)
        set_read_only("off")
        until_status(200)
