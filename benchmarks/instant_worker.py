"""The real worker around an engine that answers at once, or after OMNISPOOL_BENCH_DELAY seconds."""

import asyncio
import os

from omnispool_worker.engine.interface import Completion, EngineRequest
from tests.support.scripted import ScriptedEngine, main

DELAY_SECONDS = float(os.environ.get("OMNISPOOL_BENCH_DELAY", 0))


class InstantEngine(ScriptedEngine):
    async def generate(self, request: EngineRequest, request_id: str) -> Completion:
        await asyncio.sleep(DELAY_SECONDS)
        self.stats().steps += 1
        return Completion(
            [1], "About as many words as are said in eight seconds of speech.", "stop", 1
        )


if __name__ == "__main__":
    main(engine=InstantEngine)
