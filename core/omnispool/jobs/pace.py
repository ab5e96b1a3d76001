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
# There is a basis once this many jobs' worth is done, or this share of all the work.
_ENOUGH_JOBS, _ENOUGH_SHARE = 3, 0.1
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


def reckon_pace(runs: Sequence[Run], waiting: int, longest_look_back: float) -> Pace:
    """Returns the pace from all running jobs, and those that ended within the look back."""
    runs, busy_seconds = _since_last_idle(runs)
    seconds = min(busy_seconds, longest_look_back)
    usual = fmean([run.media_seconds for run in runs if run.media_seconds] or [_WINDOW_SECONDS])
    lengths = [0 if run.has_failed else run.media_seconds or usual for run in runs]
    media_left = waiting * usual
    left, done, jobs_done = waiting * max(usual, _WINDOW_SECONDS), 0.0, 0.0
    for run, length in zip(runs, lengths, strict=True):
        media_left += length * (1 - run.progress)
        left += max(length, _WINDOW_SECONDS) * (1 - run.progress)
        done += max(length, _WINDOW_SECONDS) * run.share_within(seconds)
        jobs_done += run.share_within(seconds)
    sound = sum(run.share_within(seconds) for run in runs if not run.has_failed)
    has_basis = sound >= _ENOUGH_JOBS or (sound and done >= _ENOUGH_SHARE * (done + left))
    # Clips that are in the engine together show nothing until they end, and then all at once.
    showing = sum(run.progress > 0 for run in runs)
    shows_enough = showing >= _ENOUGH_SHOWING * len(runs) or any(map(_is_long, runs))
    if not (done and seconds >= 1 and shows_enough and (has_basis or seconds >= 60)):
        return Pace(media_left)
    # A batch's clips end together, so the time since the last ended is work that is yet to show.
    unseen = min(run.ended or 0 for run in runs if run.progress)
    at_the_last_pace = left / done * max(0, seconds - unseen) - unseen
    drain_seconds = max(at_the_last_pace, left / done * seconds / 4)
    # The last batch takes as long as any, and is on average half empty.
    batch_seconds = min(run.seconds_a_window for run in runs if run.progress)
    drain_seconds += min(batch_seconds, drain_seconds) / 2
    return Pace(media_left, 60 * jobs_done / seconds, drain_seconds)


def _is_long(run: Run) -> bool:
    return run.ended is None and (run.media_seconds or 0) > 4 * _WINDOW_SECONDS


def _since_last_idle(runs: Sequence[Run]) -> tuple[list[Run], float]:
    unbroken, busy_seconds = [], 0.0
    for run in sorted(runs, key=lambda run: run.ended or 0):
        if (run.ended or 0) > busy_seconds + _IDLE_AFTER_SECONDS:
            break
        unbroken.append(run)
        busy_seconds = max(busy_seconds, run.began)
    return unbroken, busy_seconds
