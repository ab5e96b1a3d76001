"""Transcripts, word times, speakers and subtitles against right answers and peers."""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.accuracy import (
    cost,
    hard,
    hints,
    numbers,
    other_languages,
    scripts,
    settings,
    subtitles,
    transcripts,
    words,
)
from benchmarks.accuracy.bench import Bench
from omnispool.models.catalogue import load_catalogue
from tests.support.cluster import start_cluster


def _run_speakers(bench: Bench) -> None:
    from benchmarks.accuracy import speakers  # its libraries are installed only for this part

    speakers.run(bench)


def _run_voices(bench: Bench) -> None:
    from benchmarks.accuracy import voices  # it loads torch

    voices.run(bench)


def _run_redaction(bench: Bench, models: list[str]) -> None:
    from benchmarks.accuracy.redaction import run  # Piper is installed only for this part

    run.run(bench, models)


USUAL_PARTS = {
    "transcripts": transcripts.run,
    "fleurs": other_languages.run_fleurs,
    "numbers": numbers.run,
    "hard": hard.run,
    "unspaced": other_languages.run_unspaced,
}
FURTHER_PARTS = {
    "hints": hints.run,
    "words": words.run,
    "speakers": _run_speakers,
    "scripts": scripts.run,
    "voices": _run_voices,
    "subtitles": subtitles.run,
    "cost": cost.run,
}
# Each starts two Whisper workers of its own, and a third engine beside them would fill 24 GB.
COMPARISONS = {
    "padding": settings.run_padding,
    "languages": settings.run_languages,
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="recordings, each with NAME.rttm, .words.tsv or .turns.tsv"
    )
    parser.add_argument(
        "--model",
        nargs="+",
        default=["parakeet-v3", "whisper-base"],
        help="the models to deploy, in order. No job names one. Default: %(default)s",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*USUAL_PARTS, *FURTHER_PARTS, *COMPARISONS, "redaction", "length"],
        default=list(USUAL_PARTS),
        help="default: %(default)s",
    )
    sets = transcripts.SETS
    parser.add_argument("--set", nargs="+", choices=sets, default=sets, help="of transcripts")
    parser.add_argument("--rounds", type=int, default=1, help="of transcripts and of hints")
    parser.add_argument("--no-peer", action="store_true", help="for a Whisper's transcripts")
    parser.add_argument("--hours", type=float, default=10, help="of the longest recording")
    return parser.parse_args()


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    options = _options()
    if not any(options.folder.glob("*.rttm")) and not any(options.folder.glob("*.tsv")):
        sys.exit(f"{options.folder} has no right answers. Set CONVERSATIONS=folder.")
    entry = load_catalogue().find(options.model[0])
    comparisons = [compare for name, compare in COMPARISONS.items() if name in options.only]
    if comparisons and entry.family != "whisper":
        sys.exit(f"The parts {' and '.join(COMPARISONS)} need a Whisper as --model.")
    with_peer = entry.family == "whisper" and not options.no_peer
    texts = partial(transcripts.run, sets=options.set, rounds=options.rounds, with_peer=with_peer)
    with_options = {"transcripts": texts, "hints": partial(hints.run, rounds=options.rounds)}
    every_part = USUAL_PARTS | FURTHER_PARTS | with_options
    every_part["redaction"] = partial(_run_redaction, models=options.model)
    print(f"Deployed: {', '.join(options.model)}")
    with ExitStack() as stack:
        scratch, environment = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if comparisons:
            model_file = settings.write_model_file(entry, scratch / "models.toml")
            environment["OMNISPOOL_CATALOGUE"] = str(model_file)
        cluster = stack.enter_context(start_cluster(scratch / "stack", options.model, environment))
        cluster.start(cluster.scheduler())
        bench = Bench(cluster, entry, options.folder.resolve(), scratch)
        if parts := [run for name, run in every_part.items() if name in options.only]:
            with cluster.running(*(cluster.worker(name, module=None) for name in options.model)):
                for run in parts:
                    run(bench)
        for compare in comparisons:
            compare(bench)
        if "length" in options.only:
            cost.run_long(bench, options.hours)


if __name__ == "__main__":
    main()
