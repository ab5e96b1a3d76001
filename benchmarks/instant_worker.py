"""The real worker around an engine that answers at once, or after OMNISPOOL_BENCH_DELAY seconds."""

import asyncio
import os

from benchmarks.vocabulary import made_up_words
from omnispool.store.search import index
from omnispool_worker.engine.interface import Completion, EngineRequest
from tests.support.scripted import ScriptedEngine, main

DELAY_SECONDS = float(os.environ.get("OMNISPOOL_BENCH_DELAY", 0))
WORDS_A_WINDOW = int(os.environ.get("OMNISPOOL_BENCH_WORDS", 0))

# Here and not in main(), so that it holds in the job processes too, which import this module.
if os.environ.get("OMNISPOOL_BENCH_WITHOUT_INDEX"):
    index.parts_of = lambda *_arguments: []


class InstantEngine(ScriptedEngine):
    async def generate(
        self, request: EngineRequest, request_id: str, on_delta: object = None
    ) -> Completion:
        await asyncio.sleep(DELAY_SECONDS)
        self.stats().iterations += 1
        return Completion([1], self._words(), "stop", 1)

    def _words(self) -> str:
        if WORDS_A_WINDOW:
            return " ".join(made_up_words(WORDS_A_WINDOW, self.stats().iterations))
        return "About as many words as are said in eight seconds of speech."


if __name__ == "__main__":
    main(engine=InstantEngine)
