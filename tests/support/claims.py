"""Claiming a chosen step, with the statement by which a worker claims the first of a line."""

from omnispool.store.jobs import leases
from tests.support.databases import sql

_BY_NUMBER = leases._claim_statement("job_id = :job_id AND number = :number", "started")


def claim_job(database, job_id, worker, lease_seconds, step=0):
    with database.transaction() as connection:
        which = {"job_id": job_id, "number": step}
        claims = leases._claim(connection, _BY_NUMBER, worker, lease_seconds, **which)
    return claims[0] if claims else None


def end_pauses(database, job_id):
    """Makes a job's steps due at once, though they have just been queued again."""
    sql(database, "UPDATE steps SET not_before = now() WHERE job_id = :id", id=job_id)
