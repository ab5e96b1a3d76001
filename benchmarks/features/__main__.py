"""Each feature through each way in, beside the least that it could cost."""

import argparse
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.corpus import load_clips
from benchmarks.features import bulk_cases, cases
from benchmarks.features.cases import Case, Inputs
from benchmarks.features.dashboard import Dashboard
from benchmarks.features.ways import Command, Http, OpenAi, Python, Unavailable, Way
from benchmarks.timing import timed
from tests.support.cluster import start_cluster

SPEECH_MODEL = "parakeet-v3"
# Each part's cases, and the models that it deploys.
PARTS = {
    "speech": (cases.of_speech, [SPEECH_MODEL]),
    "calls": (cases.of_calls, [SPEECH_MODEL]),
    "translations": (cases.of_translations, [cases.TRANSLATING_MODEL]),
    "ingestions": (bulk_cases.of_ingestions, [SPEECH_MODEL]),
    "video": (cases.of_video, [SPEECH_MODEL]),
    "transcripts": (cases.of_transcripts, [SPEECH_MODEL]),
    "questions": (cases.of_questions, [SPEECH_MODEL, cases.TEXT_MODEL]),
    "embeddings": (cases.of_embeddings, [SPEECH_MODEL, cases.EMBEDDING_MODEL]),
    "searches": (cases.of_searches, [SPEECH_MODEL, cases.EMBEDDING_MODEL, cases.KEYFRAME_MODEL]),
    "captions": (cases.of_captions, [SPEECH_MODEL, cases.PICTURE_MODEL]),
    "pictures": (cases.of_pictures, [cases.PICTURE_MODEL]),
}
_ROUNDS, _ENOUGH_SECONDS = 3, 3


def _seconds(case: Case, way: Way) -> float:
    """Returns the median of a few rounds, or of fewer if they take long."""
    rounds: list[float] = []
    while len(rounds) < _ROUNDS and sum(rounds) < _ENOUGH_SECONDS:
        case.before()
        if isinstance(way, Dashboard):
            way.open_form()
        rounds.append(timed(partial(case.use, way))[0])
    return median(rounds)


def _measure(part: str, clips: Path) -> list[tuple[float, str]]:
    """Prints the part's rows, and returns each figure's gap in seconds with a line about it."""
    (make_cases, models), gaps = PARTS[part], []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(start_cluster(scratch / "stack", models, {}))
        cluster.start(cluster.scheduler())
        for model in models:
            cluster.start(cluster.worker(model, module=None))
        ways = [way(cluster) for way in (Http, Python, Command, OpenAi)]
        ways.append(Dashboard(cluster, stack.enter_context(sync_playwright())))
        for case in make_cases(Inputs(cluster, models[0], load_clips(clips), scratch)):
            case.before()
            case.use(ways[0])  # so that its helper models are loaded
            floor, cells = case.floor(), []
            for way in ways:
                cells.append("")
                with suppress(Unavailable):
                    seconds = _seconds(case, way)
                    cells[-1] = f"{seconds:.3g}"
                    what = f"{case.feature}, {case.size}, by {type(way).__name__}"
                    gaps.append((seconds - floor, f"{what}: {seconds / floor:.1f}x"))
            print("", case.feature, case.size, f"{floor:.2g}", *cells, "", sep=" | ")
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="at least 30 English clips, as in LibriSpeech")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(" | Feature | Input | Least | HTTP | Python | Command | OpenAI | Dashboard | ")
    gaps = [gap for part in options.only for gap in _measure(part, options.folder)]
    print("\nThe widest gaps")
    for seconds, what in sorted(gaps, reverse=True)[:15]:
        print(f"  {seconds:5.2f} s  {what}")


if __name__ == "__main__":
    main()
