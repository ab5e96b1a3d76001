"""Errors in languages other than English, with no language or model named."""

from collections import defaultdict

from benchmarks.accuracy.bench import Bench, read_table
from benchmarks.accuracy.outcomes import describe, text_of
from benchmarks.accuracy.scoring import UNSPACED_LANGUAGES, error_rate


def run_fleurs(bench: Bench) -> None:
    print("\nWord errors in other languages")
    _run(bench, "fleurs", unspaced=False)


def run_unspaced(bench: Bench) -> None:
    print("\nCharacter errors in Japanese and Mandarin")
    _run(bench, "multilingual", unspaced=True)


def _run(bench: Bench, name: str, unspaced: bool) -> None:
    folder, by_language = bench.beside(name), defaultdict(list)
    for row in read_table(folder / "references.tsv"):
        if (row["language"] in UNSPACED_LANGUAGES) == unspaced:
            by_language[row["language"]].append(row)
    for language, rows in by_language.items():
        jobs = bench.attempt((folder / row["file"], {}) for row in rows)
        texts = [text_of(job) for job in jobs]
        rate = error_rate([row["transcript"] for row in rows], texts, language)
        detected = sum(job.result.language == language for job in jobs if job.result)
        print(f"  {language} {rate:6.2f}%, detected in {detected} of {len(jobs)}  {describe(jobs)}")
        if unspaced:  # Right words in Traditional characters count as errors, which this shows.
            print(*(f"    {text}" for text in texts), sep="\n")
