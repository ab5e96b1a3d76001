"""Time to drain, against a model of a worker that takes windows in batches."""

import pytest

from omnispool.jobs.pace import Run, reckon_pace


def runs_at(now, jobs, side_by_side, windows, seconds_a_window):
    """The jobs that have begun by now, and the number that wait. Each turn begins together."""
    runs, turn_seconds = [], windows * seconds_a_window
    for number in range(jobs):
        since = now - number // side_by_side * turn_seconds
        if since >= turn_seconds:
            runs.append(Run(since, since - turn_seconds, 30 * windows, 1))
        elif since >= 0:
            done = since // seconds_a_window
            runs.append(Run(since, None, 30 * windows if done else None, done / windows))
    return [run for run in runs if (run.ended or 0) < 300], jobs - len(runs)


@pytest.mark.parametrize(
    ("jobs", "side_by_side", "windows", "seconds_a_window"),
    [(32, 8, 1, 12), (5000, 100, 1, 2), (400, 400, 120, 20), (4, 1, 120, 5), (1, 1, 1200, 3)],
)
def test_from_a_quarter_on_it_is_within_a_factor_of_two(
    jobs, side_by_side, windows, seconds_a_window
):
    whole = jobs // side_by_side * windows * seconds_a_window
    for percent in range(25, 95, 3):
        now = whole * percent / 100
        runs, waiting = runs_at(now, jobs, side_by_side, windows, seconds_a_window)
        assert 0.5 <= reckon_pace(runs, waiting, 300).drain_seconds / (whole - now) <= 2, percent


@pytest.mark.parametrize("in_the_last", [1, 2, 4])
def test_a_last_batch_that_is_nearly_empty_still_takes_a_whole_batchs_time(in_the_last):
    for since in range(11):
        runs, waiting = runs_at(48 + since, 32 + in_the_last, 8, 1, 12)
        assert 1 <= reckon_pace(runs, waiting, 300).drain_seconds / (12 - since) <= 2, since


@pytest.mark.parametrize("batch", range(2, 8))
@pytest.mark.parametrize("stored", range(1, 8))
def test_it_does_not_jump_while_a_batchs_results_are_being_stored(batch, stored):
    runs, waiting = runs_at(4 * batch - 0.01, 64, 8, 1, 4)
    runs[-stored:] = [Run(4, 0.01, 30, 1)] * stored
    assert 1 <= reckon_pace(runs, waiting, 300).drain_seconds / (32 - 4 * batch) <= 1.6


@pytest.mark.parametrize("windows_left", [1, 2])
def test_a_recordings_short_last_window_takes_as_long_as_a_full_one(windows_left):
    """Three recordings of 93 s take turns, at 3 s for each of their four windows."""
    since = 12 - 3 * windows_left
    runs = [Run(since + 12 * ago, since + 12 * (ago - 1), 93, 1) for ago in (2, 1)]
    runs.append(Run(since, None, 93, 10 * since / 93))
    assert 1 <= reckon_pace(runs, 0, 300).drain_seconds / (3 * windows_left) <= 2


def test_a_job_before_an_idle_time_is_no_basis_and_does_not_slow_the_next():
    earlier = [Run(185, 180, 8, 1)]
    assert reckon_pace([*earlier, Run(2, None, None, 0)], 29, 300).drain_seconds is None
    runs, waiting = runs_at(12, 32, 8, 1, 12)
    assert reckon_pace(earlier + runs, waiting, 300) == reckon_pace(runs, waiting, 300)


def test_files_that_fail_at_once_are_not_taken_for_long_recordings_done():
    failed = [Run(100, 99, None, 1)] * 5
    assert reckon_pace([*failed, Run(100, None, 3600, 0.1)], 10, 300).drain_seconds > 5450
    assert reckon_pace([Run(3, 2, None, 1)] * 3, 9, 300).drain_seconds is None


def test_a_few_early_clips_of_one_large_batch_are_no_basis():
    early, inside = [Run(20, 18, 8, 1)] * 4, [Run(20, None, None, 0)] * 26
    assert reckon_pace(early + inside, 0, 300).drain_seconds is None


def test_clips_that_have_ended_do_not_make_a_long_recording_look_short():
    clips = [Run(20 - n, 19 - n, 8, 1) for n in range(20)]
    assert reckon_pace([*clips, Run(5, None, 36_000, 0.001)], 0, 300).drain_seconds > 600
