"""How fast a model is getting through its jobs, and how much is left. Pure.

Only the time since it was last idle counts. Work is weighed by the length of its media, and a job
that is running counts for the part that is done, so the pace is known before a long one ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

# A shorter clip costs the engine about as much, and a job of unknown length is taken to be one.
_WINDOW_SECONDS = 30
_IDLE_AFTER_SECONDS = 5
# There is a basis once this many jobs' worth is done, or this share, or after this long.
_ENOUGH_JOBS, _ENOUGH_SHARE, _ENOUGH_SECONDS = 3, 0.1, 60
_ENOUGH_SHOWING = 0.25


@dataclass(frozen=True)
class Run:
    """Describes a job that is running or has just ended. Its times are in seconds before now."""

    began: float
    ended: float | None
    media_seconds: float | None
    progress: float  # 1 if it has ended

    @property
    def has_failed(self) -> bool:
        """Says whether it ended without a length. Such a job tells little of the others."""
        return self.ended is not None and self.media_seconds is None

    @property
    def seconds_a_window(self) -> float:
        """Gives how long each of its windows has taken so far."""
        windows = max(1, self.progress * (self.media_seconds or 0) / _WINDOW_SECONDS)
        return (self.began - (self.ended or 0)) / windows

    def share_within(self, seconds: float) -> float:
        """Gives the share of the job that was done in the last so many seconds."""
        end = self.ended or 0
        if self.began <= seconds:
            return self.progress
        return self.progress * max(0, seconds - end) / max(self.began - end, 1e-6)


@dataclass(frozen=True)
class Pace:
    """Holds what is known of a model's speed and of the work before it."""

    media_seconds_left: float = 0
    jobs_a_minute: float = 0
    drain_seconds: float | None = None  # None until there is a basis


@dataclass
class _Work:
    """Sums up a period. `left` and `done` are seconds of media, of which a clip has a window's."""

    seconds: float
    media_left: float
    left: float
    done: float = 0
    jobs_done: float = 0
    jobs_done_well: float = 0


def reckon_pace(runs: Sequence[Run], waiting: int, longest_look_back: float) -> Pace:
    """Returns the pace from all running jobs, and those that ended within the look back."""
    runs, busy_seconds = _since_last_idle(runs)
    work = _weigh(runs, waiting, min(busy_seconds, longest_look_back))
    if not (_has_basis(work) and _enough_are_showing(runs)):
        return Pace(work.media_left)
    return Pace(work.media_left, 60 * work.jobs_done / work.seconds, _drain_seconds(runs, work))


def _weigh(runs: Sequence[Run], waiting: int, seconds: float) -> _Work:
    usual = fmean([run.media_seconds for run in runs if run.media_seconds] or [_WINDOW_SECONDS])
    work = _Work(seconds, media_left=waiting * usual, left=waiting * max(usual, _WINDOW_SECONDS))
    for run in runs:
        length = 0 if run.has_failed else run.media_seconds or usual
        weight, share = max(length, _WINDOW_SECONDS), run.share_within(seconds)
        work.media_left += length * (1 - run.progress)
        work.left += weight * (1 - run.progress)
        work.done += weight * share
        work.jobs_done += share
        work.jobs_done_well += 0 if run.has_failed else share
    return work


def _has_basis(work: _Work) -> bool:
    if not work.done or work.seconds < 1:
        return False
    if work.seconds >= _ENOUGH_SECONDS or work.jobs_done_well >= _ENOUGH_JOBS:
        return True
    return work.jobs_done_well > 0 and work.done >= _ENOUGH_SHARE * (work.done + work.left)


def _enough_are_showing(runs: Sequence[Run]) -> bool:
    """Clips that are in the engine together show nothing until they end, and then all at once."""
    showing = sum(run.progress > 0 for run in runs)
    return showing >= _ENOUGH_SHOWING * len(runs) or any(map(_is_long, runs))


def _is_long(run: Run) -> bool:
    return run.ended is None and (run.media_seconds or 0) > 4 * _WINDOW_SECONDS


def _drain_seconds(runs: Sequence[Run], work: _Work) -> float:
    showing, times_as_much = [run for run in runs if run.progress], work.left / work.done
    # A batch's clips end together, so the time since the last ended is work that is yet to show.
    unseen = min(run.ended or 0 for run in showing)
    at_the_last_pace = times_as_much * max(0, work.seconds - unseen) - unseen
    seconds = max(at_the_last_pace, times_as_much * work.seconds / 4)
    # The last batch takes as long as any, and is on average half empty.
    batch_seconds = min(run.seconds_a_window for run in showing)
    return seconds + min(batch_seconds, seconds) / 2


def _since_last_idle(runs: Sequence[Run]) -> tuple[list[Run], float]:
    unbroken, busy_seconds = [], 0.0
    for run in sorted(runs, key=lambda run: run.ended or 0):
        if (run.ended or 0) > busy_seconds + _IDLE_AFTER_SECONDS:
            break
        unbroken.append(run)
        busy_seconds = max(busy_seconds, run.began)
    return unbroken, busy_seconds
