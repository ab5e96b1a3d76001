"""Claiming a chosen job, with the statement by which a worker claims the first of a line."""

from datetime import timedelta

from sqlalchemy import text

from omnispool.schemas.requests import JobSpec
from omnispool.store.jobs import leases
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL
from omnispool.store.jobs.turns import FIRST_JOBS_OF_A_LINE

_BY_ID = text(leases._CLAIM.text.replace(FIRST_JOBS_OF_A_LINE, "SELECT CAST(:id AS text)"))


def claim_job(database, job_id, worker, lease_seconds):
    lease = {"worker": worker, "length": timedelta(seconds=lease_seconds)}
    with database.transaction() as connection:
        parameters = {"id": job_id, "channel": JOB_ADVANCED_CHANNEL} | lease
        row = connection.execute(_BY_ID, parameters).first()
    return leases.claim_of(row, JobSpec.model_validate(row.spec)) if row else None
