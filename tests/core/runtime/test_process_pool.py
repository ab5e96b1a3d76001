import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from omnispool.runtime import process_pool
from omnispool.runtime.process_pool import ProcessFailed, ProcessPool
from omnispool.runtime.processes import is_alive
from tests.support import isolated_work
from tests.support.cluster import ROOT, eventually
from tests.support.starving import starved

STALL_SECONDS = 0.5


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    monkeypatch.setattr(process_pool, "_CHECK_SECONDS", 0.1)


def new_pool(**options):
    environment = {"FORKS": "1"} if options.get("forks") else {}
    return closing(
        ProcessPool(isolated_work.__name__, isolated_work.MESSAGES, environment, **options)
    )


def ask(pool, request="/", stall_seconds=60):
    async def exchange():
        async with pool.connect() as connection:
            connection.send(str(request))
            return psutil.Process(await connection.receive(stall_seconds))

    return asyncio.run(exchange())


def test_a_process_that_waits_for_a_core_is_not_hung(tmp_path):
    with new_pool() as pool, ThreadPoolExecutor(1) as thread:
        with starved(process := ask(pool)):
            asking = thread.submit(ask, pool, tmp_path / "done", STALL_SECONDS)
            time.sleep(3 * STALL_SECONDS)
            (tmp_path / "done").touch()
        assert asking.result() == process


@pytest.mark.parametrize("hang", isolated_work.HANGS)
def test_a_hung_process_is_killed_and_replaced(hang):
    with new_pool() as pool:
        process, started = ask(pool), time.monotonic()
        with pytest.raises(ProcessFailed, match="hung"):
            ask(pool, hang, STALL_SECONDS)
        assert time.monotonic() - started >= STALL_SECONDS
        eventually(lambda: not is_alive(process))
        assert ask(pool) != process


def test_a_blocking_call_ends_though_the_process_reads_nothing():
    with new_pool() as pool:
        psutil.Process(pool.call("/", 60)).suspend()
        with pytest.raises(ProcessFailed, match="hung"):
            pool.call("x" * 10_000_000, STALL_SECONDS)


def test_a_stopped_fork_server_is_replaced(monkeypatch):
    with new_pool(forks=True, max_uses=1) as pool:
        ask(pool)
        pool._fork_server.process.suspend()
        with monkeypatch.context() as patch, pytest.raises(ProcessFailed, match="hung"):
            patch.setattr(process_pool, "_FORK_SECONDS", STALL_SECONDS)
            ask(pool)
        ask(pool)


def test_a_process_exits_when_it_has_been_idle_for_long_but_not_while_it_is_lent():
    async def hold(pool):
        async with pool.connect() as connection:
            await asyncio.sleep(1)
            connection.send("/")
            return psutil.Process(await connection.receive(60))

    with new_pool(idle_seconds=0.5) as pool:
        process = ask(pool)
        assert asyncio.run(hold(pool)) == process
        eventually(lambda: not psutil.pid_exists(process.pid))
        assert ask(pool) != process


def test_the_process_that_was_used_last_may_be_kept():
    async def ask_two(pool):
        async with pool.connect() as last, pool.connect() as first:
            for connection in (first, last):
                connection.send("/")
            return [psutil.Process(await each.receive(60)) for each in (first, last)]

    with new_pool(forks=True, idle_seconds=0.1, min_idle=1) as pool:
        first, last = asyncio.run(ask_two(pool))
        eventually(lambda: not is_alive(first))
        time.sleep(0.3)
        assert ask(pool) == last
