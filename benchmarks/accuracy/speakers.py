"""Diarization error and the count of speakers, beside Senko's, on both parts of the recordings."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

import senko
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from benchmarks.accuracy.bench import Bench
from benchmarks.accuracy.conversations import Turn
from benchmarks.accuracy.speaker_data import PARTS, read_rttm, recordings
from benchmarks.joining import write_in_a_row
from omnispool.schemas.results import WarningCode

_COLLAR_SECONDS = 0.5  # a quarter on each side of a boundary


class _Score:
    """Adds up one tool's errors on some recordings."""

    def __init__(self) -> None:
        self._errors = DiarizationErrorRate(collar=_COLLAR_SECONDS)
        self._right_counts = self._recordings = 0

    def add(self, reference: Annotation, found: Annotation, seconds: float) -> None:
        self._errors(reference, found, uem=Timeline([Segment(0, seconds)]))
        self._right_counts += len(found.labels()) == len(reference.labels())
        self._recordings += 1

    def __str__(self) -> str:
        return f"{abs(self._errors):.1%} ({self._right_counts} of {self._recordings})"


def _annotation(turns: Iterable[Turn]) -> Annotation:
    annotation = Annotation()
    for track, (start, end, speaker) in enumerate(turns):
        annotation[Segment(start, end), track] = speaker
    return annotation


def run(bench: Bench) -> None:
    print("\nDiarization error in mono, with the count not given (and how often it was right)")
    peer = senko.Diarizer(device="cpu", warmup=False, quiet=True)
    for part in PARTS:
        _run_part(bench, peer, part)


def _run_part(bench: Bench, peer: senko.Diarizer, part: str) -> None:
    talks = sorted(recordings(bench.conversations, part), key=lambda each: each[0])
    totals, warned = (_Score(), _Score()), Counter[tuple[bool, bool]]()
    for kind, of_kind in groupby(talks, key=lambda each: each[0]):
        paths = {
            write_in_a_row([talk.sound], bench.scratch / f"{part}_{kind}_{name}.wav"): talk
            for _, name, talk in of_kind
        }
        scores = _Score(), _Score()
        for path, job in zip(paths, bench.run(list(paths), speakers=True), strict=True):
            reference = _annotation(paths[path].turns)
            ours = _annotation(read_rttm(bench.cluster.client.result(job.id, "rttm")))
            segments = (peer.diarize(str(path)) or {}).get("merged_segments", [])
            theirs = _annotation((s["start"], s["end"], s["speaker"]) for s in segments)
            for score, found in zip((*scores, *totals), (ours, theirs) * 2, strict=True):
                score.add(reference, found, job.result.duration)
            codes = {warning.code for warning in job.result.warnings}
            is_right = len(ours.labels()) == len(reference.labels())
            warned[is_right, WarningCode.UNCERTAIN_SPEAKERS in codes] += 1
        print(f"  {part}, {kind}: omnispool {scores[0]}, Senko {scores[1]}")
    print(f"  {part}, all: omnispool {totals[0]}, Senko {totals[1]}")
    print(f"  {part}: warned of {warned[False, True]} wrong counts and {warned[True, True]} right")
