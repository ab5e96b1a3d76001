"""The real worker on real vLLM, but each request is also saved with its outcome, for tests."""

import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

from omnispool_worker import main


def recording(launch):
    def launch_and_record(entry):
        engine = launch(entry)
        generate = engine.generate

        async def generate_and_record(request, request_id):
            completion = await generate(replace(request, logprobs=True), request_id)
            path = Path(os.environ["OMNISPOOL_RECORDINGS"], f"{request_id}.pickle")
            path.write_bytes(pickle.dumps((request, completion)))
            return completion

        engine.generate = generate_and_record
        return engine

    return launch_and_record


if __name__ == "__main__":
    from omnispool_cli.commands.components import worker

    main.launch_engine = recording(main.launch_engine)
    worker(sys.argv[1])
