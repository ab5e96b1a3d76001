"""Redacts the invented calls with each deployed model, and prints the scores."""

from collections import Counter

from benchmarks.accuracy.bench import Bench
from benchmarks.accuracy.redaction import scores
from benchmarks.accuracy.redaction.recording import Recording, record
from benchmarks.accuracy.redaction.scripts import read_calls
from benchmarks.corpus import read_samples

_SCRIPTS = ["calls_in_view.txt", "calls_held_out.txt"]
OPTIONS = {"redact": ["number", "email", "name", "date"], "redact_audio": True}


def run(bench: Bench, models: list[str]) -> None:
    print("\nRedaction")
    for name in _SCRIPTS:
        calls = enumerate(read_calls(name))
        recordings = [record(call, n, bench.scratch / f"{name}-{n}.wav") for n, call in calls]
        for model in models:
            print(f"  {name}, {model}: {score(bench, recordings, model)}")


def score(bench: Bench, recordings: list[Recording], model: str) -> str:
    """Prints each detail that was left, and returns the totals."""
    paths, counts = [recording.path for recording in recordings], Counter[str]()
    plain_jobs = bench.run(paths, model=model, words=True)
    jobs = bench.run(paths, model=model, **OPTIONS)
    for recording, plain, job in zip(recordings, plain_jobs, jobs, strict=True):
        path = bench.scratch / "redacted.flac"
        path.write_bytes(b"".join(bench.cluster.client.redacted_audio(job.id)))
        sounds = read_samples(recording.path), read_samples(path)
        for detail in recording.details:
            left = scores.left_in_text(detail, job.result)
            is_audible = scores.is_audible(detail, *sounds)
            counts.update(details=1, text=not left, sound=not is_audible)
            counts.update(both=not (left or is_audible))
            if left or is_audible:
                said = " … ".join(part.text for part in detail.parts)
                print(f"    {recording.path.name}: {said!r} left {left}", "audible" * is_audible)
        others = scores.other_words(recording.details, plain.result)
        hidden = [word for word in others if scores.is_hidden(word, job.result, *sounds)]
        counts.update(others=len(others), hidden=len(hidden))
    return (
        f"of {counts['details']} details, {counts['text']} are hidden in the text, "
        f"{counts['sound']} in the sound and {counts['both']} in both. "
        f"So are {counts['hidden']} of {counts['others']} other words"
    )
