"""A manifest's `start` and `end`, when they are written as a clock shows them."""

import re
from typing import Any

from omnispool.ingestions.manifest_rows import bad_row

RANGE_OPTIONS = ("start", "end")

# H:MM:SS or M:SS, with an optional fraction. Without hours, the minutes may exceed 59.
_CLOCK = re.compile(r"(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d{1,9})?)")
# A time with at least this many hours, such as 14:05:00, is taken for a time of day and not an
# offset in a recording, since few recordings are that long.
_FIRST_HOUR_OF_THE_DAY = 6


def _read_clock(value: Any) -> tuple[int, int, float] | None:
    found = _CLOCK.fullmatch(value.strip()) if isinstance(value, str) else None
    if found is None:
        return None
    return int(found[1] or 0), int(found[2]), float(found[3].replace(",", "."))


def in_seconds(name: str, value: Any) -> Any:
    """Returns a field's value, with a `start` or an `end` such as 1:30.5 changed to seconds."""
    if name not in RANGE_OPTIONS or not isinstance(value, str) or ":" not in value:
        return value
    if (clock := _read_clock(value)) is None:
        raise bad_row(f"Its {name!r} should be seconds, or a time such as 1:30.5 or 0:01:30.")
    hours, minutes, seconds = clock
    return 3600 * hours + 60 * minutes + seconds


def vote_for_a_range(value: Any) -> int | None:
    """Returns 1 if the value looks like a time in a recording, and -1 for a time of day.

    Returns 0 if it could be either, and None if it is not a clock time.
    """
    if (clock := _read_clock(value)) is None:
        return None
    hours = clock[0]
    if hours >= _FIRST_HOUR_OF_THE_DAY:
        return -1
    return 0 if hours else 1
