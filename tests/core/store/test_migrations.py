"""The migrations make the declared tables. What release 0.1.0 stored gets the records it needs."""

import json
from datetime import date

import pytest

from omnispool.errors import SetupError
from omnispool.store.ingestions.outputs import holders
from omnispool.store.ingestions.records import get_ingestion
from omnispool.store.jobs.queries import JobFilter, list_jobs
from omnispool.store.keys import digest, find_key
from omnispool.store.migrate import migrate, require_migrated
from omnispool.store.tables import Base
from omnispool.store.usage import read_usage
from omnispool.store.vectors.table import create_if_possible
from tests.support.databases import (
    insert_ingestion,
    insert_items,
    insert_jobs,
    insert_rows,
    new_database,
    sql,
    upgrade_to,
)

OUTPUT = "s3://media/día//"


def insert_owned(database, owner, finished_at, **request):
    request = {"source": "s3://media/", "output": OUTPUT} | request
    status = "'running'" if finished_at == "NULL" else "'completed'"
    names = {"id": f"'{owner}'", "owner": f"'{owner}'"}
    insert_ingestion(database, request, status=status, finished_at=finished_at, **names)


@pytest.fixture
def released(cluster):
    with new_database(cluster) as database:
        upgrade_to(database, "0001")
        yield database


def schema_of(database):
    """Returns each column, constraint and index as Postgres itself words it."""
    queries = [
        """
        SELECT table_name, column_name, udt_name, collation_name, is_nullable, column_default,
            is_identity
        FROM information_schema.columns
        JOIN information_schema.tables USING (table_schema, table_name)
        WHERE table_schema = 'public' AND table_type = 'BASE TABLE'
        """,
        """
        SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE connamespace = 'public'::regnamespace AND contype IN ('c', 'f', 'p', 'u')
        """,
        "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'public'",
    ]
    rows = {tuple(row) for query in queries for row in sql(database, query)}
    return {row for row in rows if row[0] != "alembic_version"}


def test_migrations_make_exactly_the_declared_tables(cluster):
    with new_database(cluster) as declared:
        sql(declared, "CREATE EXTENSION pg_trgm")
        Base.metadata.create_all(declared.engine)
        with declared.transaction() as connection:
            create_if_possible(connection)
        wanted = schema_of(declared)
    assert any("CHECK" in str(row) for row in wanted)
    assert any("WHERE" in str(row) for row in wanted)
    assert schema_of(cluster.database) == wanted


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


def test_earlier_jobs_count_toward_usage_and_earlier_keys_are_narrowed(released):
    result = """'{"usage": {"prompt_tokens": 3, "completion_tokens": 4}}'"""
    done = {"status": "'succeeded'", "finished_at": "now()", "media_seconds": "1.5"}
    insert_jobs(released, 2, result=result, **done)
    insert_rows(released, "owners", 1, name="'team'", webhook_secret="''")
    stored = {"id": "'key'", "owner": "'team'", "digest": f"'{digest('secret')}'", "admin": "false"}
    insert_rows(released, "api_keys", 1, **stored)
    migrate(released)
    (row,) = read_usage(released, None, date.min, date.max)
    assert (row.jobs, row.media_seconds, row.prompt_tokens, row.completion_tokens) == (2, 3, 6, 8)
    key = find_key(released, "secret")
    assert (key.sources, key.max_priority, key.metrics) == ([], "normal", False)


def test_a_postgres_that_is_too_old_is_refused_by_its_version(cluster, monkeypatch):
    monkeypatch.setattr("omnispool.store.migrate.LEAST_POSTGRES", 99)
    with pytest.raises(SetupError, match=r"This is Postgres \d+, and omnispool needs 99"):
        migrate(cluster.database)


def test_earlier_jobs_are_found_by_a_folded_name(released):
    insert_jobs(released, 1, input_names="'Übung %221%22 会議.wav'")
    migrate(released)
    for search in ("übung", '"1"', "会議"):
        assert list_jobs(released, None, JobFilter(search=search), 5, None).data, search


def test_a_name_that_was_folded_with_its_strokes_is_found_without_them(released):
    upgrade_to(released, "0019")
    stored = "Łódź.wav\nb.wav\nłodz.wav\nb.wav\x1fu142xodz.wav\nb.wav"
    insert_jobs(released, 1, input_names=f"'{stored}'")
    migrate(released)
    assert sql(released, "SELECT input_names FROM jobs") == [("Łódź.wav\nb.wav\nlodz.wav\nb.wav",)]
    for search in ("Lodz", "Łódź"):
        assert list_jobs(released, None, JobFilter(search=search), 5, None).data, search


def test_outputs_that_exist_belong_to_whoever_wrote_them_last(released):
    insert_owned(released, "early", "'2020-01-01'", formats=["txt", "json"])
    insert_items(released, 2, ingestion_id="'early'", state="'succeeded'")
    insert_owned(released, "late", "'2020-01-02'")
    insert_items(released, 1, ingestion_id="'late'", state="'succeeded'")
    insert_owned(released, "dry", "'2020-01-03'", dry_run=True)
    migrate(released)
    names = ["1.wav.txt", "1.wav.json", "2.wav.json", "_summary.json", "3.wav.json"]
    with released.transaction() as connection:
        found = holders(connection, [OUTPUT + name for name in names])
    assert [holder.owner for holder in found.values()] == ["early", "late", "early", "late"]


def test_two_owners_who_are_writing_under_one_prefix_get_a_summary_each(released):
    for owner in ("one", "other"):
        insert_owned(released, owner, "NULL")
    migrate(released)
    summaries = {get_ingestion(released, owner, None).summary for owner in ("one", "other")}
    assert len(summaries) == 2
    assert f"{OUTPUT}_summary.json" in summaries


def test_an_ingestions_two_lists_of_formats_become_one(released):
    job = {"json_schema": {"properties": {"reasoning": {}, "a": {}}}}
    insert_owned(released, "default", "NULL", extra_formats=["rttm"], job=job)
    insert_owned(released, "both", "NULL", formats=["srt"], extra_formats=["rttm"])
    insert_owned(released, "only", "NULL", formats=[], extra_formats=["rttm"])
    migrate(released)
    default, both, only = (get_ingestion(released, n, None) for n in ("default", "both", "only"))
    assert [i.formats for i in (default, both, only)] == [
        ["json", "rttm"],
        ["srt", "rttm"],
        ["rttm"],
    ]
    assert list(default.job["json_schema"]["properties"]) == ["reasoning", "a"]


def test_a_component_refuses_any_schema_but_its_own(released):
    with pytest.raises(SetupError, match="Stop every component, and run: omnispool migrate"):
        require_migrated(released)
    migrate(released)
    require_migrated(released)
    sql(released, "UPDATE alembic_version SET version_num = '9999'")
    for refusing in (require_migrated, migrate):
        with pytest.raises(SetupError, match="a later release's"):
            refusing(released)


def test_steps_leave_the_table_of_jobs_and_none_runs_for_a_job_that_has_ended(released):
    upgrade_to(released, "0008")
    waiting = {"status": "'running'", "lease_expires_at": "now()", "lease": "4", "steps_left": "1"}
    insert_jobs(released, 2, **waiting)
    insert_jobs(released, 1, id="'job_3'", status="'cancelled'", finished_at="now()")
    step = {"step_number": "1", "step": """'{"stretch": {}}'""", "step_share": "1"}
    insert_jobs(released, 3, id="'step_' || n", parent_id="'job_' || n", **step)
    done = "status = 'succeeded', result = '{}', finished_at = now()"
    sql(released, f"UPDATE jobs SET {done} WHERE id = 'step_2'")
    sql(released, "INSERT INTO job_checkpoints VALUES ('step_1', 'window', '{}')")
    migrate(released)
    assert sql(released, "SELECT job_id, kind, status, lease FROM steps ORDER BY 1, 2") == [
        ("job_1", "stretch", "queued", 0),
        ("job_2", "join", "queued", 4),
        ("job_2", "stretch", "succeeded", 0),
        ("job_3", "stretch", "cancelled", 0),
    ]
    assert sql(released, "SELECT job_id, step FROM job_checkpoints") == [("job_1", 1)]
    assert sql(released, "SELECT count(*) FROM jobs") == [(3,)]


def test_voices_of_the_earlier_form_are_found_again_and_other_work_is_kept(released):
    upgrade_to(released, "0014")
    insert_jobs(released, 2, status="'running'")
    insert_jobs(released, 1, id="'job_3'", status="'cancelled'", finished_at="now()")
    voices = json.dumps({"text": "\0", "voices": "AAAA"})
    plain = json.dumps({"text": '"voices": "', "voices": None})
    of_job = f"CASE n WHEN 1 THEN '{plain}' ELSE '{voices}' END::json"
    stretch = {"number": "1", "kind": "'stretch'", "status": "'succeeded'", "output": of_job}
    line = {"model": "'m'", "priority": "'normal'", "owner": "'team'"}
    insert_rows(released, "steps", 3, job_id="'job_' || n", **stretch, **line)
    window = {"step": "2", '"window"': "'w'", "content": of_job}
    insert_rows(released, "job_checkpoints", 3, job_id="'job_' || n", **window)
    migrate(released)
    statuses = sql(released, "SELECT status FROM steps ORDER BY job_id")
    assert statuses == [("succeeded",), ("queued",), ("cancelled",)]
    assert sql(released, "SELECT job_id FROM job_checkpoints") == [("job_1",)]


def test_a_waiting_transcript_that_was_reused_is_still_known_for_that(released):
    upgrade_to(released, "0016")
    insert_jobs(released, 2, status="'running'")
    reused, fresh = (json.dumps({"artifacts": {name: "s3://a/b"}}) for name in ("json", "audio"))
    transcript = f"CASE n WHEN 1 THEN '{reused}' ELSE '{fresh}' END::json"
    insert_rows(
        released, "pending_transcripts", 2, job_id="'job_' || n", transcript=transcript, run="1"
    )
    migrate(released)
    assert sql(released, "SELECT job_id FROM pending_transcripts WHERE is_reused") == [("job_1",)]
