"""Claiming a chosen job, with the statement by which a worker claims the first of a line."""

from sqlalchemy import text

from omnispool.store.jobs import leases

_BY_ID = text(leases._CLAIM.format(chosen="SELECT CAST(:id AS text)"))


def claim_job(database, job_id, worker, lease_seconds):
    claims = leases._claim(database, _BY_ID, {"id": job_id}, worker, lease_seconds)
    return claims[0] if claims else None
