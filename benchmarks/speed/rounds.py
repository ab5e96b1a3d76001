"""Contenders taking turns at one work, and the ratios of their times."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.contenders import Contender
from benchmarks.corpus import word_error_rate
from benchmarks.shifts import shifted
from benchmarks.speed.works import OURS, SLOW_PEER, Work
from omnispool.runtime.processes import with_descendants
from tests.support.media import SAMPLE

_SETTLE_SECONDS = 0.5


@contextmanager
def _alone(contender: Contender, everyone: dict[str, Contender]) -> Iterator[None]:
    """Suspends every other contender, since even an idle one would take some CPU time."""
    pids = {pid for other in everyone.values() for pid in other.pids} - set(contender.pids)
    frozen = with_descendants(map(psutil.Process, pids))
    try:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        if contender.pids:  # they were suspended until now, and have timers to catch up on
            contender([SAMPLE])
        time.sleep(_SETTLE_SECONDS)
        yield
    finally:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def compare(work: Work, everyone: dict[str, Contender], rounds: int, folder: Path) -> None:
    names = [name for name in dict.fromkeys([OURS, *work.contenders]) if name in everyone]
    references = [clip.reference for clip in work.clips]
    seconds, errors = defaultdict(list), defaultdict(list)
    for turn in range(rounds * work.repeats):
        paths = [shifted(clip.path, turn, folder) for clip in work.clips]
        # The order alternates, so that a drift in the machine's speed affects all alike.
        for name in names[:: -1 if turn % 2 else 1]:
            if name == SLOW_PEER and turn:
                continue
            with _alone(everyone[name], everyone):
                took, texts = everyone[name](paths)
            seconds[name].append(took)
            errors[name].append(word_error_rate(references, texts))
            print(f"    round {turn + 1:<3}{_figures(name, work, [took], errors[name][-1:])}")
    for name in names:
        ratio = "" if name == OURS else _against(name, seconds[name], seconds[OURS])
        print(f"  {_figures(name, work, seconds[name], errors[name])}{ratio}")


def _figures(name: str, work: Work, seconds: list[float], errors: list[float]) -> str:
    took = np.median(seconds)
    return (
        f"{name:15}{took:7.2f} s {work.seconds / took:6.1f}x real time "
        f"{np.mean(errors):6.2f}% word errors"
    )


def _against(name: str, theirs: list[float], ours: list[float]) -> str:
    """Ratios are taken within a round. A peer that ran once is set against each of our rounds."""
    ratios = np.divide(theirs, ours)
    ratio = f"{np.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    if name == "words":
        return f"  costs {ratio} the time"
    return f"  ours has {ratio} the speed, {1000 * np.median(np.subtract(ours, theirs)):+.0f} ms"
