import asyncio
import sys

import psutil
import pytest

from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import EngineDied, EngineRequest
from omnispool_worker.preflight.canary import ask_engine
from tests.support.media import tone
from tests.support.scripted import ScriptedEngine
from tests.support.starving import starved

STALL_SECONDS = 0.4


def test_an_engine_that_waits_for_a_core_is_hung_only_once_it_stops():
    engine = ScriptedEngine()
    host = EngineHost(lambda: engine, STALL_SECONDS, "scripted", lambda: None)
    core = psutil.Popen([sys.executable, "-c", "while True: pass"])
    engine.processes = {core}

    async def ask():
        asking = asyncio.create_task(
            ask_engine(host, EngineRequest({"hang": True, "audio": tone(1)}, 1))
        )
        with starved(core):
            await asyncio.sleep(3 * STALL_SECONDS)
            assert not asking.done()
            core.suspend()
        await asyncio.wait_for(asking, 30)

    try:
        with pytest.raises(EngineDied):
            asyncio.run(host.run(ask))
    finally:
        core.kill()
        core.wait()
