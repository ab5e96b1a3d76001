"""What release 0.1.0 stored gets the records that later code relies on."""

import json

import pytest
from alembic import command

from omnispool.store.ingestions.outputs import holders
from omnispool.store.ingestions.records import get_ingestion
from omnispool.store.migrate import alembic_config, migrate
from tests.support.databases import insert_items, insert_jobs, insert_rows, new_database, sql

OUTPUT = "s3://media/día//"


def insert_ingestion(database, owner, finished_at, **request):
    request = {"source": "s3://media/", "output": OUTPUT} | request
    insert_rows(
        database,
        "ingestions",
        1,
        id=f"'{owner}'",
        owner=f"'{owner}'",
        request=f"'{json.dumps(request)}'",
        status="'running'" if finished_at == "NULL" else "'completed'",
        finished_at=finished_at,
        listing="'{}'",
        tally="'{}'",
        summary_due="false",
    )


@pytest.fixture
def released(cluster):
    with new_database(cluster) as database:
        with database.transaction() as connection:
            config = alembic_config()
            config.attributes["connection"] = connection
            command.upgrade(config, "0001")
        yield database


def test_unfinished_jobs_are_counted_and_those_with_urls_are_marked(released):
    by_url = """'{"inputs": [{"uri": "s3://media/a"}, {"uri": "HTTPS://example.com/b"}]}'"""
    insert_jobs(released, 3, key_id="'key'")
    insert_jobs(released, 1, id="'url'", key_id="'key'", spec=by_url)
    insert_jobs(
        released, 1, id="'ended'", key_id="'key'", status="'cancelled'", finished_at="now()"
    )
    migrate(released)
    assert sql(released, "SELECT sum(jobs) FROM key_backlogs WHERE key_id = 'key'") == [(4,)]
    assert sql(released, "SELECT id FROM jobs WHERE has_urls") == [("url",)]


def test_outputs_that_exist_belong_to_whoever_wrote_them_last(released):
    insert_ingestion(released, "early", "'2020-01-01'", formats=["txt", "json"])
    insert_items(released, 2, ingestion_id="'early'", state="'succeeded'")
    insert_ingestion(released, "late", "'2020-01-02'")
    insert_items(released, 1, ingestion_id="'late'", state="'succeeded'")
    insert_ingestion(released, "dry", "'2020-01-03'", dry_run=True)
    migrate(released)
    names = ["1.wav.txt", "1.wav.json", "2.wav.json", "_summary.json", "3.wav.json"]
    with released.transaction() as connection:
        found = holders(connection, [OUTPUT + name for name in names])
    assert [holder.owner for holder in found.values()] == ["early", "late", "early", "late"]


def test_two_owners_who_are_writing_under_one_prefix_get_a_summary_each(released):
    for owner in ("one", "other"):
        insert_ingestion(released, owner, "NULL")
    migrate(released)
    summaries = {get_ingestion(released, owner, None).summary for owner in ("one", "other")}
    assert len(summaries) == 2
    assert f"{OUTPUT}_summary.json" in summaries
