"""A family knows one architecture's prompts, limits and output. All of it is pure."""

from omnispool_worker.families.base import Family
from omnispool_worker.families.whisper import Whisper

FAMILIES: dict[str, type[Family]] = {"whisper": Whisper}
