"""The real worker on real vLLM, but each request is also saved with its outcome, for tests."""

import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from omnispool_worker import main


class KeepingRequests:
    def __init__(self, preparer):
        self._preparer, self.model = preparer, preparer.model

    def __reduce__(self):
        return KeepingRequests, (self._preparer,)

    async def prepare(self, request):
        prepared = await self._preparer.prepare(replace(request, logprobs=True))
        Path(os.environ["OMNISPOOL_RECORDINGS"], f"{uuid4()}.prepared").touch()
        return pickle.dumps(request), prepared


def recording(launch):
    def launch_and_record(entry):
        engine = launch(entry)
        generate, engine.preparer = engine.generate, KeepingRequests(engine.preparer)

        async def generate_and_record(kept, request_id, on_delta=None):
            request, prepared = kept
            completion = await generate(prepared, request_id, on_delta)
            path = Path(os.environ["OMNISPOOL_RECORDINGS"], f"{request_id}.pickle")
            path.write_bytes(pickle.dumps((pickle.loads(request), completion)))
            return completion

        engine.generate = generate_and_record
        return engine

    return launch_and_record


if __name__ == "__main__":
    from omnispool_cli.commands.components import worker

    main.launch_engine = recording(main.launch_engine)
    worker(sys.argv[1])
