"""Finds cuts, fades and dissolves: changes of the whole picture."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from omnispool_worker.media.shots.ticks import COLUMNS, ROWS, Step, Thumbnail, Tick

CUT_CONTEXT_TICKS = 5  # on each side
BLEND_HALF_LENGTHS = (3, 6, 10)  # in ticks. A longer dissolve is found by its middle.

LEAST_CHANGE = 5  # of 255, as the mean over all cells and colours
_TIMES_THE_MOTION = 1.75  # by which a cut exceeds the steps around it
_MOTION_CELLS, _BLOCK_CELLS = 3, 4  # how far a block of what size may move in one step
_FLASH_TICKS = 3
_MOST_UNBLENDED = 0.3  # the share of a dissolve's change that may be motion
_MOST_LIKENESS = 0.6  # as a correlation. Above it, a gradual change is one of the light.


def _change_beside_motion(before: Thumbnail, after: Thumbnail) -> float:
    """Returns the change that is left when each block is compared with the likeliest one nearby."""
    if before is after:
        return 0
    margin = ((0, 0), (_MOTION_CELLS,) * 2, (_MOTION_CELLS,) * 2)
    shifted = sliding_window_view(np.pad(before.coarse, margin, "edge"), (ROWS, COLUMNS), (1, 2))
    errors = np.abs(shifted - after.coarse[:, None, None]).mean(0)
    shape = (-1, ROWS // _BLOCK_CELLS, _BLOCK_CELLS, COLUMNS // _BLOCK_CELLS, _BLOCK_CELLS)
    return float(errors.reshape(shape).mean((2, 4)).min(0).mean())


def is_a_cut(ticks: Sequence[Tick]) -> bool:
    """Judges the middle one of some ticks."""
    middle = len(ticks) // 2
    step = ticks[middle].step
    if step.size < max(LEAST_CHANGE, ticks[middle - 1].step.size, ticks[middle + 1].step.size):
        return False
    around = [tick.step for tick in (*ticks[:middle], *ticks[middle + 1 :])]
    # The two largest steps may be other cuts, and a frame that stays on screen says nothing.
    sizes = sorted((each for each in around if each.size), key=lambda each: -each.size)
    rival = sizes[2] if len(sizes) > 2 else Step.between(step.after, step.after, 0)
    if step.size < 1.2 * rival.size:
        return False
    least = max(LEAST_CHANGE / 2, _TIMES_THE_MOTION * _change_beside_motion(*rival[:2]))
    change = _change_beside_motion(step.before, step.after)
    # The picture comes back after a flash, and was there before the end of one.
    across_a_flash = [
        (step.before, ticks[middle + _FLASH_TICKS].thumbnail),
        (ticks[middle - 1 - _FLASH_TICKS].thumbnail, step.after),
    ]
    return change > least and all(_change_beside_motion(*p) > change / 2 for p in across_a_flash)


def is_a_blend(first: Thumbnail, middle: Thumbnail, last: Thumbnail) -> bool:
    """Says whether `middle` is about half of each of two different pictures."""
    if first.change_to(last) < LEAST_CHANGE:
        return False
    # Except in a fade, a shift of the whole picture's shade is the camera's exposure.
    is_a_fade = first.is_black != last.is_black
    start, halfway, end = (
        each.coarse if is_a_fade else each.coarse - each.coarse.mean((1, 2), keepdims=True)
        for each in (first, middle, last)
    )
    whole, part = (end - start).ravel(), (halfway - start).ravel()
    change, share = np.abs(whole).mean(), part @ whole / (whole @ whole + 1)
    is_everywhere = is_a_fade or np.median(np.abs(end[0] - start[0])) > 2 * LEAST_CHANGE
    if change < LEAST_CHANGE or not is_everywhere or not 0.3 < share < 0.7:
        return False
    if np.abs(part - share * whole).mean() > _MOST_UNBLENDED * change:
        return False
    one, other = start.ravel(), end.ravel()
    return is_a_fade or bool(one @ other <= _MOST_LIKENESS * np.sqrt((one @ one) * (other @ other)))
