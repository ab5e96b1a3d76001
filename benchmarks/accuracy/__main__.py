"""Word times, speakers and subtitles against right answers and peers, and what they cost."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.accuracy import cost, speakers, subtitles, words
from benchmarks.accuracy.bench import Bench
from omnispool.models.catalogue import load_catalogue
from tests.support.cluster import start_cluster

PARTS = {
    "words": words.run,
    "speakers": speakers.run,
    "subtitles": subtitles.run,
    "cost": cost.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="recordings, each with NAME.rttm, NAME.words.tsv or both"
    )
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--only", action="append", choices=[*PARTS, "length"])
    parser.add_argument("--hours", type=float, default=10, help="of the longest recording")
    options = parser.parse_args()
    if not any(options.folder.glob("*.rttm")) and not any(options.folder.glob("*.words.tsv")):
        parser.error(f"{options.folder} has no right answers. Set CONVERSATIONS=folder.")
    wanted = options.only or [*PARTS, "length"]
    entry = load_catalogue().find(options.model)
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_cluster(Path(scratch, "stack"), [entry.name], {}) as cluster,
    ):
        cluster.start(cluster.scheduler())
        bench = Bench(cluster, entry, options.folder.resolve(), Path(scratch))
        if parts := [run for name, run in PARTS.items() if name in wanted]:
            with cluster.running(cluster.worker(entry.name, module=None)):
                for run in parts:
                    run(bench)
        if "length" in wanted:
            cost.run_long(bench, options.hours)


if __name__ == "__main__":
    main()
