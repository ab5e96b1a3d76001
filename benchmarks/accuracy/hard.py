"""Recordings that other tools get silently wrong, each judged right or wrong."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from benchmarks.accuracy.bench import Bench
from benchmarks.accuracy.outcomes import describe, text_of
from benchmarks.corpus import load_clips
from omnispool.schemas.results import Result
from tests.support import hard_recordings as right
from tests.support.mixed_recordings import share_heard

Faults = Iterator[str]
Case = tuple[dict[str, Any], Callable[[Result], Faults]]  # a job's options, and its judge

_MIN_SHARE = 0.7  # of the letters
_MIN_SHARE_WITH_BLEED = 0.9
_SPARE_WORDS = 3  # fewer than any sentence has, so one that is lost or repeated shows
# The clips of `multilingual` that each file holds.
_FOREIGN_CLIPS = {
    "hard/switch_en_es.flac": ["fleurs-es-002"],
    "hard/switch_en_fr.flac": ["fleurs-fr-004"],
    "hard/switch_long.flac": ["fleurs-de-004", "fleurs-es-002"],
    "hard/music_intro_es.flac": ["fleurs-es-002"],
}


def _by_channel(result: Result) -> list[str]:
    channels = sorted({segment.channel or 0 for segment in result.segments})
    return [" ".join(s.text for s in result.segments if (s.channel or 0) == c) for c in channels]


def _is_alike(said: str, heard: str, share: float) -> bool:
    return min(share_heard(said, heard), share_heard(heard, said)) > share


def _judge_words(channels: list[str], warnings: set[str], result: Result) -> Faults:
    if {warning.code for warning in result.warnings} != warnings:
        yield f"its warnings should be {sorted(warnings)}"
    if len(texts := _by_channel(result)) != len(channels):
        yield f"it has words on {len(texts)} channel(s)"
    for said, heard in zip(channels, texts, strict=False):
        if abs(len(heard.split()) - len(said.split())) > _SPARE_WORDS:
            yield f"it has {len(heard.split())} words for {len(said.split())}"
        elif not _is_alike(said, heard, _MIN_SHARE):
            yield "it has other words"


def _judge_languages(name: str, references: dict[str, str], result: Result) -> Faults:
    found = [code for code, _ in groupby(segment.language for segment in result.segments)]
    if found != right.LANGUAGES[name]:
        yield f"its languages are {found}"
    for clip in _FOREIGN_CLIPS.get(name, []):
        if share_heard(references[clip], result.text) <= _MIN_SHARE:
            yield f"it lacks {clip}"
    if "music" in name and any(s.start <= right.MUSIC_SECONDS for s in result.segments):
        yield "it has words in the music"


def _judge_hint(result: Result) -> Faults:
    return (f'it lacks "{phrase}"' for phrase in right.HINTED_PHRASES if phrase not in result.text)


def _judge_call(clean: Result, result: Result) -> Faults:
    """A call has no reference, so the one with bleed is held against the one without."""
    if len(texts := _by_channel(result)) != 2:
        yield f"it has words on {len(texts)} channel(s)"
    for channel, (said, heard) in enumerate(zip(_by_channel(clean), texts, strict=False)):
        if not _is_alike(said, heard, _MIN_SHARE_WITH_BLEED):
            yield f"channel {channel} differs from that of the call without bleed"


def _cases(bench: Bench) -> dict[Path, Case]:
    folder = bench.beside("hard")
    references = {c.path.stem: c.reference for c in load_clips(bench.beside("multilingual"))}
    cases: dict[Path, Case] = {
        folder / name: (options, partial(_judge_words, channels, warnings))
        for name, (options, channels, warnings) in right.HARD.items()
    }
    for name in right.LANGUAGES:
        cases[bench.beside(name)] = ({}, partial(_judge_languages, name, references))
    cases[folder / "hinted_name.flac"] = (right.HINT, _judge_hint)
    (clean,) = bench.run([folder / "call_overlap.wav"], **right.SPLIT)
    cases[folder / "call_bleed_35.wav"] = (right.SPLIT, partial(_judge_call, clean.result))
    return cases


def run(bench: Bench) -> None:
    if not bench.beside("hard").exists():
        return
    print("\nHard recordings")
    cases = _cases(bench)
    jobs = bench.attempt((path, options) for path, (options, _) in cases.items())
    wrong = 0
    for (path, (_, judge)), job in zip(cases.items(), jobs, strict=True):
        if faults := list(judge(job.result)) if job.result else ["it failed"]:
            wrong += 1
            print(f"    {path.name}: {', and '.join(faults)}  {describe([job])}")
            print(f"      {text_of(job)}")
    print(f"  {len(cases) - wrong} of {len(cases)} are right  {describe(jobs)}")
