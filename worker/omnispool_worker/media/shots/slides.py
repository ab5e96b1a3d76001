"""Finds changes of slide: a part of the picture changes, and then stays as it is.

A mouse pointer changes too few cells to count. A speaker's inset video keeps moving, so its area is
ignored.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from omnispool_worker.media.shots.ticks import CELL_SIDE, COLUMNS, ROWS, Cells, Thumbnail

# A new slide counts only once it has stayed unchanged for this many ticks (video samples).
REST_TICKS = 5
# A slide may take this many ticks to appear, since an encoder may draw it over two frames.
_STEP_TICKS = 2

# A pixel has changed if its brightness moves by more than this, out of 255. Compression noise stays
# below that.
_LEAST_CONTRAST = 40
_AROUND_MOTION_CELLS = 2
# A change is more than a mouse pointer if it covers _WORD_CELLS adjacent cells of one row of the
# picture's grid, or _PATCH_CELLS cells in all.
_WORD_CELLS, _PATCH_CELLS = 8, 40
_WIDER_THAN_AN_INSET = 0.4 * COLUMNS
_NOTHING = np.zeros((ROWS, COLUMNS), bool)


def _changed_cells(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> Cells:
    steps = np.maximum(one, other) - np.minimum(one, other)
    rows = steps.reshape(ROWS, CELL_SIDE, -1).max(1)
    columns = [rows[:, offset::CELL_SIDE] for offset in range(CELL_SIDE)]
    cells: Cells = np.maximum.reduce(columns) > _LEAST_CONTRAST
    return cells


def _widened(cells: Cells) -> Cells:
    cells = cells.copy()
    for _ in range(_AROUND_MOTION_CELLS):
        for view in (cells, cells.T):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return cells


def _is_more_than_a_pointer(cells: Cells) -> bool:
    count = np.count_nonzero(cells)
    if not _WORD_CELLS // 2 <= count < _PATCH_CELLS:
        return bool(count >= _PATCH_CELLS)
    # Fill gaps of one cell, which occur between letters.
    line = cells[:, 1:-1] | (cells[:, :-2] & cells[:, 2:])
    for _ in range(_WORD_CELLS - 1):
        line = line[:, 1:] & line[:, :-1]
    return bool(line.any())


def _is_a_nudge(before: Thumbnail, after: Thumbnail) -> bool:
    """Says whether a slight shift of the whole picture explains most of the change."""
    slopes = np.stack(np.gradient(before.coarse[0] + after.coarse[0]), -1).reshape(-1, 2)
    change = (after.coarse[0] - before.coarse[0]).ravel()
    explained = slopes @ np.linalg.lstsq(slopes, change)[0]
    return bool(explained @ explained > 0.3 * (change @ change))


def _is_a_screen(thumbnail: Thumbnail) -> bool:
    """Says whether much of the picture has one flat shade, as in a screen recording."""
    shades = np.bincount(thumbnail.fine[::3, ::3].ravel())
    return bool(np.convolve(shades, np.ones(3)).max() > 0.4 * shades.sum())


class SlideWatcher:
    """Takes each tick's thumbnail, and detects a new slide once it has stayed for REST_TICKS."""

    def __init__(self, first: Thumbnail) -> None:
        length = 2 * REST_TICKS + _STEP_TICKS
        self._moves = deque([_NOTHING] * length, length)
        self._thumbnails = deque([first] * length, length)
        self._slide = first

    def add(self, thumbnail: Thumbnail) -> bool:
        """Adds a tick's thumbnail, and returns whether more than a mouse pointer has moved."""
        last = self._thumbnails[-1]
        moved = _NOTHING if thumbnail is last else _changed_cells(last.fine, thumbnail.fine)
        self._moves.append(moved)
        self._thumbnails.append(thumbnail)
        return _is_more_than_a_pointer(moved)

    def begin_slide(self) -> None:
        self._slide = self._thumbnails[-1]

    def has_changed_at_once(self) -> bool:
        """Says whether a new slide came REST_TICKS + 1 ticks ago."""
        moves = list(self._moves)
        if not _is_more_than_a_pointer(moves[REST_TICKS]):
            return False
        around = _widened(np.logical_or.reduce(moves[:REST_TICKS] + moves[-REST_TICKS:]))
        before, now = self._thumbnails[REST_TICKS - 1], self._thumbnails[-1]
        stayed = moves[REST_TICKS] & ~around & _changed_cells(before.fine, now.fine)
        is_a_change = around.mean() < 0.5 and _is_more_than_a_pointer(stayed)
        return is_a_change and not _is_a_nudge(before, now)

    def has_changed_gradually(self) -> bool:
        """Says whether a screen has come to rest on other content, as after a wipe or scrolling."""
        rested, now = self._thumbnails[-REST_TICKS - _STEP_TICKS], self._thumbnails[-1]
        changed = _changed_cells(self._slide.fine, now.fine)
        if np.count_nonzero(changed.any(0)) < _WIDER_THAN_AN_INSET or not _is_a_screen(now):
            return False
        recent = list(self._moves)[-REST_TICKS - 1 :]
        moving = np.logical_or.reduce([*recent, _changed_cells(rested.fine, now.fine)])
        return bool((changed & ~_widened(moving)).any(0).sum() >= _WIDER_THAN_AN_INSET)
