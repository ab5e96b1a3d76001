"""Finds cuts, fades and dissolves: changes of the whole picture."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from omnispool_worker.media.shots.ticks import COLUMNS, ROWS, Step, Thumbnail, Tick

CUT_CONTEXT_TICKS = 5  # on each side
BLEND_HALF_LENGTHS = (3, 6, 10)  # in ticks. A longer dissolve is found by its middle.

LEAST_CHANGE = 5  # of 255, as the mean over all cells and colours
_TIMES_THE_CALMER, _TIMES_THE_WILDER = 2.5, 1.4  # by which a cut exceeds the motion on each side
_MOTION_CELLS, _BLOCK_CELLS = 3, 4  # how far a block of what size may move in one step
_FLASH_TICKS = 3
_MOST_UNBLENDED = 0.35  # the share of a dissolve's change that may be motion
_MOST_LIKENESS = 0.6  # as a correlation. Above it, a gradual change is one of the light.
_MEAN_OF_ROWS, _MEAN_OF_COLUMNS = (
    np.eye(cells // _BLOCK_CELLS, dtype=np.float32).repeat(_BLOCK_CELLS, 1) / _BLOCK_CELLS
    for cells in (ROWS, COLUMNS)
)


def _change_beside_motion(before: Thumbnail, after: Thumbnail) -> float:
    """Returns the change that is left when each block is compared with the likeliest one nearby."""
    if before is after:
        return 0
    margin = ((0, 0), (_MOTION_CELLS,) * 2, (_MOTION_CELLS,) * 2)
    padded = np.pad(before.coarse, margin, "edge")
    errors = np.abs(sliding_window_view(padded, after.coarse.shape)[0] - after.coarse)
    of_blocks = _MEAN_OF_ROWS @ errors @ _MEAN_OF_COLUMNS.T
    return float(of_blocks.mean(2).min((0, 1)).mean())


def _usual_motion(ticks: Sequence[Tick], beside: Step) -> float:
    """Returns the median step's change, or nothing if only one moves, which may be another cut."""
    # A video may repeat each frame, and such steps say nothing.
    steps = [tick.step for tick in ticks if tick.step.size > beside.size / 20]
    steps.sort(key=lambda step: step.size)
    return _change_beside_motion(*steps[(len(steps) - 1) // 2][:2]) if len(steps) > 1 else 0


def is_a_cut(ticks: Sequence[Tick]) -> bool:
    """Judges the middle one of some ticks."""
    middle = len(ticks) // 2
    step = ticks[middle].step
    if step.size < max(LEAST_CHANGE, *(tick.step.size for tick in ticks[middle - 2 : middle + 3])):
        return False
    change = _change_beside_motion(step.before, step.after)
    calmer, wilder = sorted(
        _usual_motion(side, step) for side in (ticks[:middle], ticks[middle + 1 :])
    )
    if change < max(LEAST_CHANGE / 2, _TIMES_THE_WILDER * wilder, _TIMES_THE_CALMER * calmer):
        return False
    # The picture comes back after a flash, and was there before the end of one.
    across_a_flash = [
        (step.before, ticks[middle + _FLASH_TICKS].thumbnail),
        (ticks[middle - 1 - _FLASH_TICKS].thumbnail, step.after),
    ]
    return all(_change_beside_motion(*p) > change / 2 for p in across_a_flash)


def is_a_blend(first: Thumbnail, middle: Thumbnail, last: Thumbnail) -> bool:
    """Says whether `middle` is about half of each of two different pictures."""
    if first is last:
        return False
    is_a_fade = first.is_black != last.is_black
    start, halfway, end = (
        each.coarse.ravel() if is_a_fade else each.pattern for each in (first, middle, last)
    )
    whole, part = end - start, halfway - start
    energy = float(whole @ whole)
    if energy < len(whole) * (2 * LEAST_CHANGE) ** 2:
        return False
    share = float(part @ whole) / energy
    unblended = float(part @ part) - share**2 * energy
    if not 0.3 < share < 0.7 or unblended > _MOST_UNBLENDED**2 * energy:
        return False
    is_alike = start @ end > _MOST_LIKENESS * np.sqrt((start @ start) * (end @ end))
    is_everywhere = np.median(np.abs(whole[: ROWS * COLUMNS])) > 2 * LEAST_CHANGE
    return is_a_fade or bool(is_everywhere and not is_alike)
