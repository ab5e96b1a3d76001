"""Parts with one safeguard switched off, to show that the checker notices."""

import sys

from omnispool.runtime.logs import configure_logs
from omnispool.settings import load_settings
from omnispool.store.jobs import leases, transitions
from omnispool.store.tables import JobRow
from omnispool_scheduler.main import run_scheduler
from omnispool_worker.job_processes import process
from tests.support import scripted


def worker_without_fencing():
    """It never learns that a lease is lost, and writes to the job whoever has it now."""
    renew = leases.renew

    def renew_blindly(*arguments):
        renew(*arguments)
        return set()

    leases.renew = renew_blindly
    process.find_lost = lambda *_: set()
    transitions.job_held_by = lambda lease: JobRow.id == lease.job_id
    scripted.main()


def scheduler_without_rescuing():
    transitions.rescue_expired = lambda *_: 0
    configure_logs("info")
    run_scheduler(load_settings())


if __name__ == "__main__":
    worker_without_fencing() if sys.argv[1:] else scheduler_without_rescuing()
