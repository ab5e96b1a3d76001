"""Word errors on calls, meetings and read speech, beside faster-whisper's with the same weights."""

import csv
from pathlib import Path

import numpy as np

from benchmarks.accuracy.bench import Bench, is_a_call, with_answers
from benchmarks.contenders import FasterWhisper
from benchmarks.corpus import Clip, load_clips, word_error_rate
from benchmarks.shifts import shifted

SETS = ("calls", "meetings", "clips", "joined")


def _spoken(turns: Path) -> str:
    rows = csv.DictReader(turns.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    in_order = sorted(rows, key=lambda row: float(row["start"]))
    return " ".join(row["text"] for row in in_order).replace("_", " ")  # as in T_V_


def recordings(bench: Bench, name: str) -> list[Clip]:
    if name in ("calls", "meetings"):
        answers = with_answers(bench.conversations, ".turns.tsv")
        chosen = [path for path in answers if is_a_call(path) == (name == "calls")]
        return [Clip(path, _spoken(answers[path])) for path in chosen]
    clips = load_clips(bench.beside("speech") / "test-other")
    if name == "clips" or not clips:
        return clips
    whole = bench.joined("clips", [clip.path for clip in clips])
    return [Clip(whole, " ".join(clip.reference for clip in clips))]


def run(bench: Bench, sets: list[str], rounds: int, with_peer: bool) -> None:
    """Each round after the first starts a few milliseconds later, which shows what is chance."""
    print("\nWord errors in percent, and omnispool's requests to the engine")
    peer = FasterWhisper(bench.entry, "cpu", bench.scratch / "for-text") if with_peer else None
    for name in sets:
        clips = recordings(bench, name)
        references = [clip.reference for clip in clips]
        ours, theirs, requests = [], [], []
        for shifts in range(rounds if clips else 0):
            paths = [shifted(clip.path, shifts, bench.scratch) for clip in clips]
            results = [job.result for job in bench.run(paths)]
            ours.append(word_error_rate(references, [result.text for result in results]))
            requests.append(sum(result.usage.engine_requests for result in results))
            if peer:
                theirs.append(word_error_rate(references, peer.transcripts(paths)))
        for tool, rates in (("omnispool", ours), ("faster-whisper", theirs)):
            if rates:
                each = " ".join(f"{rate:5.2f}" for rate in rates)
                print(f"  {name:9}{tool:15}{each}   mean {np.mean(rates):5.2f}", flush=True)
        print(
            f"  {name:9}{'requests':15}{' '.join(f'{count:5}' for count in requests)}", flush=True
        )
