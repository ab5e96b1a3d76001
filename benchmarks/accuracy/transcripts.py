"""Word errors on calls, meetings and read speech, and faster-whisper's beside a Whisper's."""

from pathlib import Path

import numpy as np

from benchmarks.accuracy.bench import Bench, is_a_call, read_table, with_answers
from benchmarks.accuracy.outcomes import describe, text_of
from benchmarks.accuracy.scoring import join_digits
from benchmarks.contenders.faster_whisper import FasterWhisper
from benchmarks.corpus import Clip, load_clips, word_error_rate
from benchmarks.joining import joined
from benchmarks.shifts import shifted

SETS = ("calls", "meetings", "clips", "joined")


def _spoken(turns: Path) -> str:
    in_order = sorted(read_table(turns), key=lambda row: float(row["start"]))
    return " ".join(row["text"] for row in in_order).replace("_", " ")  # as in T_V_


def recordings(bench: Bench, name: str) -> list[Clip]:
    if name in ("calls", "meetings"):
        answers = with_answers(bench.conversations, ".turns.tsv")
        chosen = [path for path in answers if is_a_call(path) == (name == "calls")]
        return [Clip(path, _spoken(answers[path])) for path in chosen]
    clips = load_clips(bench.beside("speech") / "test-other")
    if name == "clips" or not clips:
        return clips
    return [joined(clips, bench.scratch / "clips.wav")]


def run(bench: Bench, sets: list[str], rounds: int, with_peer: bool) -> None:
    """Each round after the first starts a few milliseconds later, which shows what is chance."""
    print("\nWord errors in English, after Whisper's normaliser")
    peer = FasterWhisper(bench.entry, "cpu") if with_peer else None
    for name in sets:
        clips = recordings(bench, name)
        ours, theirs, jobs = [], [], []
        for shifts in range(rounds if clips else 0):
            paths = [shifted(clip.path, shifts, bench.scratch) for clip in clips]
            jobs += bench.attempt((path, {}) for path in paths)
            ours.append([text_of(job) for job in jobs[-len(paths) :]])
            if peer:
                theirs.append(peer.transcripts(paths))
        if ours:
            print(f"  {name:9}{'omnispool':15}{_rates(clips, ours)}  {describe(jobs)}")
        if theirs:
            print(f"  {name:9}{'faster-whisper':15}{_rates(clips, theirs)}")


def _rates(clips: list[Clip], rounds: list[list[str]]) -> str:
    references = [clip.reference for clip in clips]
    rates = [word_error_rate(references, texts) for texts in rounds]
    alike = [
        word_error_rate(*(list(map(join_digits, side)) for side in (references, texts)))
        for texts in rounds
    ]
    each = f" ({' '.join(f'{rate:.2f}' for rate in rates)})" if len(rates) > 1 else ""
    return f"{np.mean(rates):5.2f}%{each}, and {np.mean(alike):5.2f}% with groups of digits joined"
