"""Words, their times, speakers and subtitles against right answers and peers, and their cost."""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.accuracy import cost, settings, speakers, subtitles, transcripts, words
from benchmarks.accuracy.bench import Bench
from omnispool.models.catalogue import load_catalogue
from tests.support.cluster import start_cluster

PARTS = {
    "words": words.run,
    "speakers": speakers.run,
    "subtitles": subtitles.run,
    "cost": cost.run,
}
# Each starts two workers of its own, and a third engine beside them would fill 24 GB.
COMPARISONS = {
    "padding": settings.run_padding,
    "languages": settings.run_languages,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="recordings, each with NAME.rttm, .words.tsv or .turns.tsv"
    )
    parser.add_argument("--model", default="whisper-base")
    names = ["transcripts", *PARTS, *COMPARISONS, "length"]
    parser.add_argument("--only", action="append", choices=names)
    parser.add_argument("--set", action="append", choices=transcripts.SETS, help="of transcripts")
    parser.add_argument("--rounds", type=int, default=1, help="of transcripts")
    parser.add_argument("--no-peer", action="store_true", help="for transcripts")
    parser.add_argument("--hours", type=float, default=10, help="of the longest recording")
    options = parser.parse_args()
    if not any(options.folder.glob("*.rttm")) and not any(options.folder.glob("*.tsv")):
        parser.error(f"{options.folder} has no right answers. Set CONVERSATIONS=folder.")
    sets, with_peer = options.set or transcripts.SETS, not options.no_peer
    texts = partial(transcripts.run, sets=sets, rounds=options.rounds, with_peer=with_peer)
    every_part = {"transcripts": texts, **PARTS}
    wanted = options.only or names
    entry = load_catalogue().find(options.model)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model_file = settings.write_model_file(entry, scratch / "models.toml")
        environment = {"OMNISPOOL_CATALOGUE": str(model_file)}
        cluster = stack.enter_context(start_cluster(scratch / "stack", [entry.name], environment))
        cluster.start(cluster.scheduler())
        bench = Bench(cluster, entry, options.folder.resolve(), scratch)
        if parts := [run for name, run in every_part.items() if name in wanted]:
            with cluster.running(cluster.worker(entry.name, module=None)):
                for run in parts:
                    run(bench)
        for name, compare in COMPARISONS.items():
            if name in wanted:
                compare(bench)
        if "length" in wanted:
            cost.run_long(bench, options.hours)


if __name__ == "__main__":
    main()
