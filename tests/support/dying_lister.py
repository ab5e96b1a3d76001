"""A scheduler that is killed right after it has saved the first page of a listing."""

import os
import signal

from omnispool.store.ingestions import listing
from omnispool_cli.commands.components import scheduler

if __name__ == "__main__":
    save_page = listing.save_page

    def save_page_and_die(*arguments):
        save_page(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    listing.save_page = save_page_and_die
    scheduler()
