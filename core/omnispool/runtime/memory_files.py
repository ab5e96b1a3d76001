"""Anonymous files in memory, which the kernel frees however the processes that hold them end."""

import mmap
import os
from collections.abc import Iterable

_ALIGNMENT_BYTES = 64


def write_parts(label: str, parts: Iterable[memoryview]) -> tuple[int, list[tuple[int, int]]]:
    """Returns a new file's descriptor, and where each part starts and ends in it."""
    descriptor, places, offset = os.memfd_create(label), [], 0
    with open(descriptor, "wb", closefd=False) as file:
        for part in parts:
            file.seek(offset)
            file.write(part)
            places.append((offset, offset + part.nbytes))
            offset += part.nbytes + -part.nbytes % _ALIGNMENT_BYTES
    return descriptor, places


def read_parts(descriptor: int, places: Iterable[tuple[int, int]]) -> list[memoryview]:
    """Closes the descriptor, and returns views of the file's parts."""
    try:
        memory = memoryview(mmap.mmap(descriptor, 0))
    finally:
        os.close(descriptor)
    return [memory[start:end] for start, end in places]
