"""Finds cuts, fades and dissolves: changes of the whole picture."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from omnispool_worker.media.shots.ticks import COLUMNS, ROWS, Step, Thumbnail, Tick

# A possible cut is compared with the motion in this many ticks (video samples) on each side.
CUT_CONTEXT_TICKS = 5
# Fades and dissolves are looked for in spans that reach this many ticks to each side of a tick. If
# a dissolve is longer than the longest span, only its middle is detected.
BLEND_HALF_LENGTHS = (3, 6, 10)

# Two frames can be a cut only if their thumbnails differ by this much on average, out of 255.
LEAST_CHANGE = 5
# The change at a cut must stand out from the usual motion just before it and just after it: by the
# first factor from the smaller of those two motions, and by the second from the larger.
_TIMES_THE_CALMER, _TIMES_THE_WILDER = 2.5, 1.4
# Motion compensation shifts blocks of a thumbnail by up to _MOTION_CELLS cells to find a match. A
# block is _BLOCK_CELLS cells wide and high.
_MOTION_CELLS, _BLOCK_CELLS = 3, 4
_FLASH_TICKS = 3
# The middle picture of a dissolve may differ from a pure mix of the first and last pictures, as
# when things move, by at most this share of the difference between those two.
_MOST_UNBLENDED = 0.35
# If the pictures before and after a gradual change correlate above this, only the lighting changed.
_MOST_LIKENESS = 0.6
_MEAN_OF_ROWS, _MEAN_OF_COLUMNS = (
    np.eye(cells // _BLOCK_CELLS, dtype=np.float32).repeat(_BLOCK_CELLS, 1) / _BLOCK_CELLS
    for cells in (ROWS, COLUMNS)
)


def _change_beside_motion(before: Thumbnail, after: Thumbnail) -> float:
    """Returns how much two pictures differ once each block is shifted to its best match nearby."""
    if before is after:
        return 0
    margin = ((0, 0), (_MOTION_CELLS,) * 2, (_MOTION_CELLS,) * 2)
    padded = np.pad(before.coarse, margin, "edge")
    errors = np.abs(sliding_window_view(padded, after.coarse.shape)[0] - after.coarse)
    of_blocks = _MEAN_OF_ROWS @ errors @ _MEAN_OF_COLUMNS.T
    return float(of_blocks.mean(2).min((0, 1)).mean())


def _usual_motion(ticks: Sequence[Tick], beside: Step) -> float:
    """Returns the typical change between frames in `ticks`, after motion compensation.

    `beside` is the possible cut next to these ticks. Returns 0 unless several ticks show a change,
    since a single change may be another cut.
    """
    # Ignore steps that are tiny compared with `beside`, since a video may repeat each frame.
    steps = [tick.step for tick in ticks if tick.step.size > beside.size / 20]
    steps.sort(key=lambda step: step.size)
    return _change_beside_motion(*steps[(len(steps) - 1) // 2][:2]) if len(steps) > 1 else 0


def is_a_cut(ticks: Sequence[Tick]) -> bool:
    """Returns whether the middle tick is a cut. The ticks around it show the usual motion."""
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
    # A flash of light is not a cut. The step starts or ends a flash if the picture is much the same
    # before and after a span of a few ticks that includes the step.
    across_a_flash = [
        (step.before, ticks[middle + _FLASH_TICKS].thumbnail),
        (ticks[middle - 1 - _FLASH_TICKS].thumbnail, step.after),
    ]
    return all(_change_beside_motion(*p) > change / 2 for p in across_a_flash)


def is_a_blend(first: Thumbnail, middle: Thumbnail, last: Thumbnail) -> bool:
    """Says whether `middle` is about halfway through a fade or dissolve from `first` to `last`."""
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
