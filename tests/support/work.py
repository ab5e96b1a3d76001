"""Counting work, for tests of how it grows. Unlike time, the count is the same on any machine."""

import sys


def lines_run(function):
    """The lines of Python that the call runs."""
    count = 0

    def note(_frame, event, _argument):
        nonlocal count
        count += event == "line"
        return note

    earlier = sys.gettrace()
    sys.settrace(note)
    try:
        function()
    finally:
        sys.settrace(earlier)
    return count


def growth(prepare, size):
    """How many times the work grows with four times the size. `prepare` gives what to count."""
    prepare(size)()  # so that imports and caches count in neither
    return lines_run(prepare(4 * size)) / lines_run(prepare(size))
