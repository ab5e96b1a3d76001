"""Databases beside the cluster's own, rows in bulk, and a count of the work that Postgres does."""

import json
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from alembic import command
from pydantic import SecretStr
from sqlalchemy import event, text

from omnispool.store.database import Database
from omnispool.store.jobs.state_changes import queue_main_steps
from omnispool.store.migrate import alembic_config

SUCCEEDED = {"status": "'succeeded'", "finished_at": "now()", "result": "'{}'"}  # for insert_jobs
_WORK_SO_FAR = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)),
        sum(pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid))
    FROM pg_class WHERE relnamespace = 'public'::regnamespace
"""


def separate_url(cluster):
    """Of the database that `new_database` makes."""
    return cluster.settings.database_url.get_secret_value().rpartition("/")[0] + "/separate"


@contextmanager
def new_database(cluster):
    """With no tables."""
    url = SecretStr(separate_url(cluster))
    with cluster.database.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as admin:
        admin.exec_driver_sql("CREATE DATABASE separate")
        try:
            with closing(
                Database(cluster.settings.model_copy(update={"database_url": url}))
            ) as new:
                yield new
        finally:
            admin.exec_driver_sql("DROP DATABASE separate WITH (FORCE)")


def upgrade_to(database, revision):
    with database.transaction() as connection:
        config = alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, revision)


def sql(database, statement, **parameters):
    with database.transaction() as connection:
        outcome = connection.execute(text(statement), parameters)
        return outcome.all() if outcome.returns_rows else None


def insert_rows(database, table, count, **columns):
    """Each column is SQL, in which `n` is the row's number."""
    sql(
        database,
        f"INSERT INTO {table} ({', '.join(columns)}) "
        f"SELECT {', '.join(columns.values())} FROM generate_series(1, {count}) AS n",
    )


def insert_jobs(database, count, **columns):
    spec = """'{"task": "transcribe", "model": "m", "inputs": [{"uri": "s3://media/a"}]}'"""
    defaults = {
        "id": "'job_' || n",
        "owner": "'team'",
        "model": "'m'",
        "priority": "'normal'",
        "spec": spec,
        "labels": "'{}'",
        "uri_digests": "'[]'",
        "input_names": "''",
        "has_webhook": "false",
        "holds_uploads": "false",
    }
    insert_rows(database, "jobs", count, **defaults | columns)


def add_main_steps(database):
    """Makes the queued jobs that were inserted as rows claimable."""
    with database.transaction() as connection:
        query = "SELECT id FROM jobs WHERE status = 'queued' EXCEPT SELECT job_id FROM steps"
        queue_main_steps(connection, connection.scalars(text(query)).all(), "whole")


def insert_ingestion(database, request, **columns):
    defaults = {"owner": "'team'", "listing": "'{}'", "tally": "'{}'", "summary_due": "false"}
    insert_rows(database, "ingestions", 1, request=f"'{json.dumps(request)}'", **defaults | columns)


def insert_items(database, count, **columns):
    defaults = {
        "identity": "gen_random_uuid()",
        "uri": "'s3://media/' || n",
        "name": "n || '.wav'",
        "job_id": "'job_' || n",
    }
    insert_rows(database, "ingestion_items", count, **defaults | columns)


@dataclass
class Work:
    rows_read: int = 0
    rows_changed: list[int] = field(default_factory=list)  # by each transaction


@contextmanager
def counting_work(database):
    """Of the transactions that run meanwhile, one at a time."""
    sql(database, "ANALYZE")
    work, at_start = Work(), []

    def so_far(connection):
        return connection.connection.driver_connection.execute(_WORK_SO_FAR).fetchone()

    def begin(connection):
        at_start[:] = so_far(connection)

    def commit(connection):
        read, changed = so_far(connection)
        work.rows_read += read - at_start[0]
        work.rows_changed.append(changed - at_start[1])

    event.listen(database.engine, "begin", begin)
    event.listen(database.engine, "commit", commit)
    try:
        yield work
    finally:
        event.remove(database.engine, "begin", begin)
        event.remove(database.engine, "commit", commit)
