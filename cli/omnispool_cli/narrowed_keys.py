"""Telling the operator which API keys a migration took rights from, and how to restore them."""

import shlex

from omnispool.settings import Settings
from omnispool.store.migrate import NarrowedKey
from omnispool_cli.terminal import print_note


def report_narrowed_keys(keys: list[NarrowedKey], settings: Settings) -> None:
    """Prints, for each key, the command that restores the rights that it has lost."""
    if not keys:
        return
    print_note(
        "These keys had rights by default that they no longer have. Each command gives one key "
        "all of them back. Run it with only the folders and rights that its owner needs.",
        "yellow",
    )
    for key in keys:
        flags = _flags_for(key, settings)
        print(f"# {key.id} of the owner {key.owner!r}")
        if flags:
            print(shlex.join(["omnispool", "keys", "update", key.id, *flags]), flush=True)


def _flags_for(key: NarrowedKey, settings: Settings) -> list[str]:
    flags = []
    for source in settings.allowed_sources if key.lost_sources else []:
        flags += ["--source", source]
    for output in settings.allowed_outputs if key.lost_outputs else []:
        flags += ["--output", output]
    if key.lost_priority:
        flags += ["--max-priority", "high"]
    return [*flags, "--metrics"] if key.lost_metrics else flags
