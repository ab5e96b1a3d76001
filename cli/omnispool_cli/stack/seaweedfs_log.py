"""Keeping the names of objects out of SeaweedFS's log, where they would outlive their erasure.

SeaweedFS names objects in notices and errors alike, and has no setting that silences errors.
"""

import re
from collections.abc import Iterable, Iterator

# A log message starts with a heading such as `E0102 08:45:00.841935 s3api_object_handlers.go:899`.
_HEADING = re.compile(rb"(?P<level>[IWEF])\d{4} [\d:.]+ +(?:\d+ )?(?P<source>\S+\.go):\d+")
# Log messages from these SeaweedFS source files are safe to keep: the files start servers and
# manage the disk, and never see an object's name.
_KNOWS_NO_NAMES = re.compile(rb"(server|s3)\.go|master|volume|store|disk_location|raft|topology")
_CRASH = (b"panic: ", b"fatal error: ")


def without_object_names(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the log lines that explain a bad start, a full disk or a crash.

    Of other warnings and errors, only the time and the place in SeaweedFS's source are kept.
    """
    # Only a message's first line has a heading, so its other lines are kept or dropped with it.
    is_kept = True
    for line in lines:
        if heading := _HEADING.match(line):
            is_kept = heading["level"] == b"F" or bool(_KNOWS_NO_NAMES.match(heading["source"]))
            if not is_kept and heading["level"] != b"I":
                yield heading[0] + b" [left out, since it may name an object]\n"
        elif line.startswith(_CRASH):
            is_kept = True
        if is_kept:
            yield line
