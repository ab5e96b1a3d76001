"""Where omnispool keeps a user's data, cache and state, by the XDG conventions."""

import os
from pathlib import Path


def user_folder(variable: str, fallback: str) -> Path:
    """Returns omnispool's folder under `$variable`, or under `~/fallback` if that is not set."""
    return Path(os.environ.get(variable) or Path.home() / fallback, "omnispool")
