"""Each ingestion has a kind, including those that were stored without one."""

import json

import pytest
from sqlalchemy.exc import IntegrityError

from omnispool.store.ingestions.batch_files import withdraw_files
from omnispool.store.ingestions.batches import list_batches
from omnispool.store.ingestions.items import ingestions_with_work
from omnispool.store.migrate import migrate
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.sources.kinds import source_of
from tests.support.databases import insert_ingestion, new_database, sql, upgrade_to

# As release 0.2.0 stored it, without `erasures`.
BATCH = {
    "endpoint": "/v1/chat/completions",
    "input_file_id": "file_1",
    "metadata": {"zebra": "1", "a": "2"},
    "output_seconds": 3600,
    "expires_at": 0,
    "written_for": None,
    "output_file_id": None,
    "error_file_id": None,
}


def insert_named(database, name, request, batch=None):
    stored_batch = f"'{json.dumps(batch)}'" if batch else "NULL"
    insert_ingestion(database, request, id=f"'ing_{name}'", batch=stored_batch)


@pytest.fixture
def migrated(cluster):
    with new_database(cluster) as database:
        upgrade_to(database, "0010")
        insert_named(database, "calls", {"source": "s3://media/", "manifest": None})
        insert_named(database, "rows", {"manifest": "s3://media/rows.csv"})
        insert_named(database, "lines", {"manifest": "s3://omnispool/files/1"}, BATCH)
        migrate(database)
        yield database


def test_stored_ingestions_get_the_source_of_their_kind(cluster, migrated):
    context = IngestionContext(migrated, cluster.objects, cluster.settings)
    specs = [spec for spec, _ in ingestions_with_work(migrated)]
    assert {spec.id: type(source_of(context, spec)).__name__ for spec in specs} == {
        "ing_calls": "PrefixSource",
        "ing_rows": "ManifestSource",
        "ing_lines": "BatchSource",
    }


def test_a_stored_batch_is_listed_unchanged_and_counts_its_erasures(migrated):
    (batch,) = list_batches(migrated, None, 10, "").data
    assert (batch.id, list(batch.metadata)) == ("batch_lines", ["zebra", "a"])
    with migrated.transaction() as connection:
        withdraw_files(connection, "ing_lines")
    assert sql(migrated, "SELECT batch -> 'erasures' FROM ingestions WHERE kind = 'batch'") == [
        (1,)
    ]


def test_postgres_refuses_an_unknown_kind_and_a_batch_without_its_state(migrated):
    for kind, constraint in {"folder": "known_kind", "batch": "batch_has_state"}.items():
        with pytest.raises(IntegrityError, match=constraint):
            sql(migrated, "UPDATE ingestions SET kind = :kind WHERE id = 'ing_rows'", kind=kind)
