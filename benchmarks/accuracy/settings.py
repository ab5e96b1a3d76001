"""What padding and the checks of language do to speed and word errors."""

import json
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import transcripts
from benchmarks.accuracy.bench import Bench
from benchmarks.corpus import Clip, word_error_rate
from benchmarks.shifts import shifted
from benchmarks.timing import timed
from omnispool.models.catalogue import KEYS_OF_THE_WEIGHTS, ModelEntry
from tests.support.media import SAMPLE

_ENTRIES = {
    "full-padding": {"padding_seconds": 30},
    "less-padding": {"padding_seconds": 15},
    "unchecked": {},
    "checked": {},
}
_WORKER_MODULES = {"unchecked": "benchmarks.one_language_worker"}
_ROUNDS = 3


def write_model_file(entry: ModelEntry, path: Path) -> Path:
    """Adds an entry for each setting, and otherwise the same, so that they can run side by side."""
    keys = entry.model_dump(include={"family", "weights", *KEYS_OF_THE_WEIGHTS}, exclude_none=True)
    lines = []
    for name, setting in _ENTRIES.items():
        lines.append(f"[models.{name}]")
        lines += [f"{key} = {json.dumps(value)}" for key, value in (keys | setting).items()]
    path.write_text("\n".join(lines))
    return path


def run_padding(bench: Bench) -> None:
    _run(bench, ["full-padding", "less-padding"], ["clips", "calls"])


def run_languages(bench: Bench) -> None:
    _run(bench, ["unchecked", "checked"], list(transcripts.SETS))


def _run(bench: Bench, models: list[str], sets: list[str]) -> None:
    print(f"\nWord errors in percent, and the speed of {models[1]} against {models[0]}")
    cluster = bench.cluster
    with cluster.running(*(cluster.worker(model, _WORKER_MODULES.get(model)) for model in models)):
        for model in models:
            bench.run([SAMPLE] * 8, model=model)
        for name in sets:
            if clips := transcripts.recordings(bench, name):
                _compare(bench, name, clips, models)


def _compare(bench: Bench, name: str, clips: list[Clip], models: list[str]) -> None:
    references = [clip.reference for clip in clips]
    seconds, errors, requests = defaultdict(list), defaultdict(list), Counter[str]()
    for turn in range(_ROUNDS):
        paths = [shifted(clip.path, turn, bench.scratch) for clip in clips]
        for model in models[:: -1 if turn % 2 else 1]:
            took, jobs = timed(partial(bench.run, paths, model=model))
            seconds[model].append(took)
            errors[model].append(word_error_rate(references, [job.result.text for job in jobs]))
            requests[model] += sum(job.result.usage.engine_requests for job in jobs)
    for model in models:
        each = " ".join(f"{rate:5.2f}" for rate in errors[model])
        mean = np.mean(errors[model])
        print(f"  {name:9}{model:15}{each}   mean {mean:5.2f}, in {requests[model]} requests")
    ratios = np.divide(*(seconds[model] for model in models))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"  {name:9}{np.median(ratios):.2f}x the speed ({spread})")
