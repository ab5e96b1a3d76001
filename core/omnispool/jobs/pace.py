"""Estimating how fast a model gets through its jobs, and when its queue will be empty.

Only the time since the model was last idle counts. Jobs are weighed by the length of their media,
and a running job counts for the part that is done, so that there is an estimate before a long job
ends.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from statistics import fmean

# The engine transcribes audio in windows of this length, and a shorter clip takes about as long as
# a whole window. While no job's length is known, each is assumed to be one window long.
_WINDOW_SECONDS = 30
_IDLE_AFTER_SECONDS = 5  # a longer gap between jobs means that the model was idle
# An estimate is given once this many jobs or this share of the work is done, or after this long.
_ENOUGH_JOBS, _ENOUGH_SHARE, _ENOUGH_SECONDS = 3, 0.1, 60
# An estimate also needs this share of the jobs to have reported progress, unless a long job runs.
_ENOUGH_WITH_PROGRESS = 0.25


@dataclass(frozen=True)
class Run:
    """Describes a job that is running or has just ended. Its times are in seconds before now."""

    began: float
    ended: float | None
    media_seconds: float | None
    progress: float  # 1 if it has ended

    @property
    def has_failed(self) -> bool:
        """Says whether the job ended without a media length, which only a success records."""
        return self.ended is not None and self.media_seconds is None

    @property
    def seconds_a_window(self) -> float:
        """Returns how long the job has taken so far for each window of its media."""
        windows = max(1, self.progress * (self.media_seconds or 0) / _WINDOW_SECONDS)
        return (self.began - (self.ended or 0)) / windows

    def share_within(self, seconds: float) -> float:
        """Returns the share of the job that was done in the last `seconds`."""
        end = self.ended or 0
        if self.began <= seconds:
            return self.progress
        return self.progress * max(0, seconds - end) / max(self.began - end, 1e-6)


@dataclass(frozen=True)
class Downtime:
    """The latest period in which the model had no ready worker, in seconds before now."""

    began: float = 0
    ended: float = 0

    def left_out_of(self, seconds: float) -> float:
        """Returns how much of the last `seconds` lay outside this downtime."""
        return seconds - max(0, min(seconds, self.began) - self.ended)

    def left_out_of_run(self, run: Run) -> Run:
        ended = run.ended and self.left_out_of(run.ended)
        return replace(run, began=self.left_out_of(run.began), ended=ended)


@dataclass(frozen=True)
class Pace:
    media_seconds_left: float = 0
    jobs_a_minute: float = 0
    drain_seconds: float | None = None  # None until enough work has been seen


@dataclass
class _Work:
    """Sums up the work that was done in the last `seconds`, and the work that is left.

    `left` and `done` measure effort in seconds of media, where a short clip or a job's short last
    piece counts as a full _WINDOW_SECONDS. `media_left` is the true length of the remaining media.
    """

    seconds: float
    media_left: float
    left: float
    done: float = 0
    jobs_done: float = 0
    jobs_without_failures: float = 0


def reckon_pace(runs: Sequence[Run], waiting: int, longest_look_back: float) -> Pace:
    """Estimates the pace from the running and recently ended jobs, and the number that wait."""
    runs, busy_seconds = _since_last_idle(runs)
    work = _weigh(runs, waiting, min(busy_seconds, longest_look_back))
    if not (_has_seen_enough(work) and _enough_report_progress(runs)):
        return Pace(work.media_left)
    return Pace(work.media_left, 60 * work.jobs_done / work.seconds, _drain_seconds(runs, work))


def _weigh(runs: Sequence[Run], waiting: int, seconds: float) -> _Work:
    usual = fmean([run.media_seconds for run in runs if run.media_seconds] or [_WINDOW_SECONDS])
    work = _Work(seconds, media_left=waiting * usual, left=waiting * max(usual, _WINDOW_SECONDS))
    for run in runs:
        length = 0 if run.has_failed else run.media_seconds or usual
        weight, share = max(length, _WINDOW_SECONDS), run.share_within(seconds)
        work.media_left += length * (1 - run.progress)
        work.left += _WINDOW_SECONDS * ceil(round(weight * (1 - run.progress)) / _WINDOW_SECONDS)
        work.done += weight * share
        work.jobs_done += share
        work.jobs_without_failures += 0 if run.has_failed else share
    return work


def _has_seen_enough(work: _Work) -> bool:
    if not work.done or work.seconds < 1:
        return False
    if work.seconds >= _ENOUGH_SECONDS or work.jobs_without_failures >= _ENOUGH_JOBS:
        return True
    return work.jobs_without_failures > 0 and work.done >= _ENOUGH_SHARE * (work.done + work.left)


def _enough_report_progress(runs: Sequence[Run]) -> bool:
    """Says whether enough of the jobs report progress to estimate from.

    Short clips that the engine runs as one batch report no progress until they all end at once.
    """
    showing = sum(run.progress > 0 for run in runs)
    return showing >= _ENOUGH_WITH_PROGRESS * len(runs) or any(map(_is_long, runs))


def _is_long(run: Run) -> bool:
    return run.ended is None and (run.media_seconds or 0) > 4 * _WINDOW_SECONDS


def _drain_seconds(runs: Sequence[Run], work: _Work) -> float:
    showing, times_as_much = [run for run in runs if run.progress], work.left / work.done
    unseen = _seconds_since_the_last_batch(showing)
    at_the_last_pace = times_as_much * max(0, work.seconds - unseen) - unseen
    seconds = max(at_the_last_pace, times_as_much * work.seconds / 4)
    # The engine runs jobs in batches, and this estimates how long one takes. The last batch is on
    # average half empty but takes as long as a full one, so half a batch is added below.
    batch_seconds = min(run.seconds_a_window for run in showing)
    # The estimate is at least the time that the newest running job needs to finish its batch.
    newest = min((run.began for run in runs if run.ended is None), default=0)
    return max(seconds + min(batch_seconds, seconds) / 2, batch_seconds - newest)


def _seconds_since_the_last_batch(runs: Sequence[Run]) -> float:
    """Returns the seconds since the engine's last batch of clips ended, given jobs with progress.

    The work since then shows in no job's progress. The clips of a batch end together but are stored
    at slightly different times, so their end times are averaged.
    """
    if any(run.ended is None for run in runs):  # a running job's progress shows the latest work
        return 0
    ages = sorted(run.ended or 0 for run in runs if not run.has_failed) or [0]
    batch_size = max(Counter(map(round, ages)).values())
    return fmean(ages[:batch_size])


def _since_last_idle(runs: Sequence[Run]) -> tuple[list[Run], float]:
    unbroken, busy_seconds = [], 0.0
    for run in sorted(runs, key=lambda run: run.ended or 0):
        if (run.ended or 0) > busy_seconds + _IDLE_AFTER_SECONDS:
            break
        unbroken.append(run)
        busy_seconds = max(busy_seconds, run.began)
    return unbroken, busy_seconds
