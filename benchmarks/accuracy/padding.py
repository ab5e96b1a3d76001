"""What padding Whisper's short windows only to 15 s gains in speed, and costs in words."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import transcripts
from benchmarks.accuracy.bench import Bench
from benchmarks.corpus import Clip, word_error_rate
from benchmarks.timing import timed
from omnispool.models.catalogue import ModelEntry
from tests.support.media import SAMPLE

_PADDING_SECONDS = {"full-padding": 30, "less-padding": 15}
_FULL, _LESS = _PADDING_SECONDS
_ROUNDS = 3


def write_model_file(entry: ModelEntry, path: Path) -> Path:
    """Adds two entries for the same weights, so that both can run side by side."""
    keys = entry.model_dump(include={"family", "weights", "revision"}, exclude_none=True)
    lines = []
    for name, seconds in _PADDING_SECONDS.items():
        lines += [f"[models.{name}]", f"padding_seconds = {seconds}"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    path.write_text("\n".join(lines))
    return path


def run(bench: Bench) -> None:
    print("\nWord errors in percent with full and with less padding, and the gain in speed")
    models, cluster = [_FULL, _LESS], bench.cluster
    with cluster.running(*(cluster.worker(model, module=None) for model in models)):
        for model in models:
            bench.run([SAMPLE] * 8, model=model)
        for name in ("clips", "calls"):
            if clips := transcripts.recordings(bench, name):
                _compare(bench, name, clips, models)


def _compare(bench: Bench, name: str, clips: list[Clip], models: list[str]) -> None:
    references = [clip.reference for clip in clips]
    seconds, errors = defaultdict(list), defaultdict(list)
    for turn in range(_ROUNDS):
        paths = [transcripts.shifted(bench, clip.path, turn) for clip in clips]
        for model in models[:: -1 if turn % 2 else 1]:
            took, jobs = timed(partial(bench.run, paths, model=model))
            seconds[model].append(took)
            errors[model].append(word_error_rate(references, [job.result.text for job in jobs]))
    for model in models:
        each = " ".join(f"{rate:5.2f}" for rate in errors[model])
        print(f"  {name:9}{model:15}{each}   mean {np.mean(errors[model]):5.2f}")
    ratios = np.divide(seconds[_FULL], seconds[_LESS])
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"  {name:9}{np.median(ratios):.2f}x the speed ({spread})", flush=True)
