"""Telling API processes of a change to a job, when the transaction that made it commits."""

from sqlalchemy import Connection, func, select

JOB_ENDED_CHANNEL = "omnispool_job_ended"
JOB_ADVANCED_CHANNEL = "omnispool_job_advanced"  # its status, its progress or its text


def notify(connection: Connection, channel: str, job_id: str) -> None:
    """Sends the job's id on this channel."""
    connection.execute(select(func.pg_notify(channel, job_id)))
