"""Telling API processes of a change to a job, when the transaction that made it commits."""

from sqlalchemy import Connection, func, select

JOB_ENDED_CHANNEL = "omnispool_job_ended"
JOB_ADVANCED_CHANNEL = "omnispool_job_advanced"  # a job's status, progress or text has changed
JOB_DRAFTED_CHANNEL = "omnispool_job_drafted"  # text was added to the draft of a job's answer


def notify(connection: Connection, channel: str, job_id: str) -> None:
    connection.execute(select(func.pg_notify(channel, job_id)))
