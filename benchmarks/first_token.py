"""How much later a chat's client gets its first token than the engine makes it.

Run as a module, this is the real worker, which also notes when its engine starts and first answers.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import openai

from omnispool_worker import main
from tests.support.cluster import Cluster

_MODEL = "smollm2-360m"
_ROUNDS = 30


def first_token(cluster: Cluster) -> None:
    client = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key=cluster.key)
    with tempfile.NamedTemporaryFile() as notes:
        worker = cluster.worker(_MODEL, "benchmarks.first_token", bench_notes=notes.name)
        with cluster.running(worker):
            rounds = [_chat(client, number, Path(notes.name)) for number in range(_ROUNDS + 1)][1:]
    before, engine, after = zip(*rounds, strict=True)
    added = [early + late for early, late in zip(before, after, strict=True)]
    print(f"Milliseconds to a chat's first token on {_MODEL}, as the median and the most:")
    for name, seconds in {
        "the engine's own": engine,
        "before the engine has the request": before,
        "from the engine to the client": after,
        "all that the service adds": added,
    }.items():
        print(f"  {name}: {1000 * statistics.median(seconds):.0f}, {1000 * max(seconds):.0f}")


def _chat(client: openai.OpenAI, number: int, notes: Path) -> tuple[float, float, float]:
    """Returns the seconds before the engine, in it, and after it."""
    question = f"Tell me about the year {1900 + number}."
    sent = time.monotonic()
    stream = client.chat.completions.create(
        model=_MODEL, messages=[{"role": "user", "content": question}], max_tokens=12, stream=True
    )
    arrivals = [time.monotonic() for chunk in stream if chunk.choices[0].delta.content]
    started, answered = map(float, notes.read_text().split())
    return started - sent, answered - started, arrivals[0] - answered


def _noting_times(engine: Any) -> Any:
    as_shipped = engine.generate

    async def generate(prepared: Any, request_id: str, on_delta: Any = None) -> Any:
        times = [time.monotonic()]

        def note(delta: Any) -> None:
            times.append(time.monotonic())
            on_delta(delta)

        completion = await as_shipped(prepared, request_id, on_delta and note)
        Path(os.environ["OMNISPOOL_BENCH_NOTES"]).write_text(" ".join(map(str, times[:2])))
        return completion

    engine.generate = generate
    return engine


if __name__ == "__main__":
    from omnispool_cli.commands.components import worker

    launch = main.launch_engine
    main.launch_engine = lambda entry: _noting_times(launch(entry))
    worker(sys.argv[1])
