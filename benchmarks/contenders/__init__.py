"""Each way to transcribe a list of files, on the same cores and with greedy decoding."""

from pathlib import Path
from typing import Protocol

Run = tuple[float, list[str]]  # seconds, and each file's transcript


class Contender(Protocol):
    pids: list[int]  # of the processes that it has started

    def __call__(self, paths: list[Path]) -> Run: ...
