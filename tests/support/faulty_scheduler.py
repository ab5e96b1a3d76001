"""A scheduler with a fault in one of an ingestion's steps, for as long as a file exists."""

import os
from pathlib import Path

from omnispool.store.ingestions import items, listing
from omnispool_cli.commands.components import scheduler


def spoil(module, name):
    function = getattr(module, name)

    def spoilt(*arguments):
        if Path(os.environ["OMNISPOOL_FAULTS"], name).exists():
            raise KeyError("a secret of the scheduler's")
        return function(*arguments)

    setattr(module, name, spoilt)


if __name__ == "__main__":
    spoil(listing, "save_page")
    spoil(items, "start_items")
    spoil(items, "settle_items")
    scheduler()
