"""Diarization error, beside Senko's, and the count of readers."""

from collections.abc import Iterable

import senko
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from benchmarks.accuracy.bench import Bench, is_a_call, with_answers

_COLLAR_SECONDS = 0.5  # a quarter on each side of a boundary


def _annotation(turns: Iterable[tuple[float, float, str]]) -> Annotation:
    annotation = Annotation()
    for track, (start, end, speaker) in enumerate(turns):
        annotation[Segment(start, end), track] = speaker
    return annotation


def _from_rttm(text: str) -> Annotation:
    rows = [line.split() for line in text.splitlines() if line.startswith("SPEAKER")]
    return _annotation((float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows)


def run(bench: Bench) -> None:
    print("\nDiarization error in mono, with the count not given (and the speakers found)")
    answers = with_answers(bench.conversations, ".rttm")
    mixed = {path: bench.joined(path.stem, [path]) for path in answers}
    jobs = bench.run(list(mixed.values()), speakers=True)
    peer = senko.Diarizer(device="cpu", warmup=False, quiet=True)
    totals: dict[str, dict[str, DiarizationErrorRate]] = {}
    for path, job in zip(answers, jobs, strict=True):
        reference = _from_rttm(answers[path].read_text())
        segments = (peer.diarize(str(mixed[path])) or {}).get("merged_segments", [])
        found = {
            "omnispool": _from_rttm(bench.cluster.client.result(job.id, "rttm")),
            "Senko": _annotation((s["start"], s["end"], s["speaker"]) for s in segments),
        }
        metrics = totals.setdefault(
            "calls" if is_a_call(path) else "meetings",
            {name: DiarizationErrorRate(collar=_COLLAR_SECONDS) for name in found},
        )
        whole = Timeline([Segment(0, job.result.duration)])
        cells = [
            f"{name} {metrics[name](reference, turns, uem=whole):6.1%} ({len(turns.labels())})"
            for name, turns in found.items()
        ]
        print(f"  {path.stem:24}{len(reference.labels())} speakers: {', '.join(cells)}")
    for kind, metrics in totals.items():
        cells = [f"{name} {100 * abs(metric):.1f}%" for name, metric in metrics.items()]
        print(f"  All {kind}: {', '.join(cells)}")
    _count_readers(bench)


def _count_readers(bench: Bench) -> None:
    recordings = {
        f"The chapter of reader {reader}": bench.joined(reader, clips)
        for reader, clips in bench.readers("train-clean-100").items()
    }
    if in_turn := bench.readers_in_turn():
        recordings[f"{len(bench.readers('test-other'))} readers taking turns"] = in_turn
    jobs = bench.run(list(recordings.values()), speakers=True)
    for name, job in zip(recordings, jobs, strict=True):
        print(f"  {name}: {len(job.result.speakers)} speaker(s)")
