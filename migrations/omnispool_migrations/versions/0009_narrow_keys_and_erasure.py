"""Keys with the least rights, erasure that survives a crash, and usage of delivered speech"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ID = sa.Text(collation="C")


def upgrade() -> None:
    _narrow_keys()
    _note_keys_of_work()
    _prepare_erasure()
    _keep_uploads_of_redacted_jobs()
    _find_copies()
    _count_speech_once()
    _note_models_of_items()


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), server_default="false", nullable=False)


def _partial_index(name: str, table: str, columns: list[str], condition: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(condition))


def _narrow_keys() -> None:
    """Leaves what each working key has lost in the attribute `narrowed_keys`, for `migrate`."""
    # A key that had any limit got `metrics` only if its maker asked for that, so it keeps it.
    narrowed = op.get_bind().execute(
        sa.text("""
            WITH losses AS (
                SELECT id, sources IS NULL AS lost_sources,
                    sources IS NULL AND outputs IS NULL AS lost_outputs,
                    max_priority IS NULL AS lost_priority,
                    metrics AND digest NOT LIKE 'limited:%' AS lost_metrics
                FROM api_keys WHERE NOT admin
            ), narrowed AS (
                UPDATE api_keys SET sources = coalesce(sources, '{}'),
                    max_priority = coalesce(max_priority, 'normal'),
                    metrics = metrics AND NOT lost_metrics
                FROM losses WHERE losses.id = api_keys.id
                RETURNING losses.*, owner, revoked_at, expires_at
            )
            SELECT id, owner, lost_sources, lost_outputs, lost_priority, lost_metrics FROM narrowed
            WHERE (lost_sources OR lost_priority OR lost_metrics)
                AND revoked_at IS NULL AND coalesce(expires_at > now(), true)
            ORDER BY id
        """)
    )
    config = op.get_context().config
    assert config is not None
    config.attributes["narrowed_keys"] = narrowed.all()

    for table in ("api_keys", "dashboard_sessions"):
        op.execute(f"UPDATE {table} SET digest = substr(digest, 9) WHERE digest LIKE 'limited:%'")
    op.alter_column("api_keys", "metrics", server_default="false")
    op.add_column("api_keys", sa.Column("scope", sa.Text()))
    op.create_check_constraint(
        "rights_are_listed", "api_keys", "admin OR num_nulls(sources, max_priority) = 0"
    )


def _note_keys_of_work() -> None:
    op.add_column("jobs", sa.Column("made_by", sa.Text()))
    _partial_index("jobs_by_maker", "jobs", ["made_by", "id"], "made_by IS NOT NULL")
    op.add_column("direct_uploads", sa.Column("made_by", sa.Text()))
    op.add_column("all_ingestions", sa.Column("key_id", _ID))
    op.add_column("all_ingestions", sa.Column("paused_because", sa.JSON()))


def _prepare_erasure() -> None:
    op.create_table(
        "cleanups",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        sa.Column("prefix", sa.Text(), nullable=False),
        sa.Column(
            "due_at",
            sa.DateTime(timezone=True),
            server_default=sa.func.now(),
            nullable=False,
            index=True,
        ),
    )
    op.add_column("owners", _flag("is_being_erased"))
    _partial_index("owners_being_erased", "owners", ["name"], "is_being_erased")
    op.add_column("all_ingestions", _flag("erases_jobs"))
    _partial_index("ingestions_expired", "all_ingestions", ["id"], "expired")
    op.add_column("jobs", _flag("is_ephemeral"))
    _partial_index("jobs_ephemeral", "jobs", ["finished_at"], "is_ephemeral")

    for name in ("content_id", "ingestion_id"):
        op.add_column("files", sa.Column(name, sa.Text(), index=True))
    op.execute("""
        UPDATE files SET content_id = id, ingestion_id = CASE WHEN purpose = 'batch_output'
            THEN 'ing_' || split_part(filename, '_', 2) END
    """)


def _keep_uploads_of_redacted_jobs() -> None:
    """These were submitted when an upload was always kept, so they get `keep_upload`."""
    some = sa.text("""
        SELECT id, spec FROM jobs
        WHERE id > :after AND 'redact' = ANY(requires) AND parent_id IS NULL
            AND (holds_uploads OR ingestion_id IS NULL)
        ORDER BY id LIMIT 200
    """)
    change = sa.text("UPDATE jobs SET spec = CAST(:spec AS json) WHERE id = :id")
    connection, after = op.get_bind(), ""
    while rows := connection.execute(some, {"after": after}).all():
        specs = [{"id": r.id, "spec": json.dumps(r.spec | {"keep_upload": True})} for r in rows]
        connection.execute(change, specs)
        after = rows[-1].id


def _find_copies() -> None:
    """Links each job that started from a stored transcript to the first job that has it."""
    op.add_column("jobs", sa.Column("erased_with", _ID))
    op.add_column(
        "jobs", sa.Column("counted_seconds", sa.Numeric(), server_default="0", nullable=False)
    )
    # A job that has not succeeded holds its transcript in step 0.
    op.execute("""
        WITH copies AS MATERIALIZED (
            SELECT job.id, coalesce(job.result, step.result) ->> 'text' AS text,
                CAST(step.result ->> 'duration' AS numeric) AS seconds
            FROM jobs AS job
            LEFT JOIN jobs AS step ON step.parent_id = job.id AND step.step_number = 0
            WHERE job.id IN (SELECT job_id FROM job_events WHERE type = 'transcript_reused')
        )
        UPDATE jobs SET counted_seconds = coalesce(copies.seconds, 0), erased_with = (
            WITH of_same_input AS MATERIALIZED (
                SELECT id, owner, result FROM jobs AS earlier
                WHERE earlier.uri_digests @> jobs.uri_digests
            )
            SELECT min(id) FROM of_same_input AS earlier
            WHERE earlier.id < jobs.id AND earlier.owner = jobs.owner
                AND earlier.result ->> 'text' = copies.text
        )
        FROM copies WHERE copies.id = jobs.id
    """)
    _partial_index("jobs_erased_with", "jobs", ["erased_with"], "erased_with IS NOT NULL")


def _count_speech_once() -> None:
    """A job's success now adds only what was not counted before it."""
    op.add_column("jobs", _flag("is_counted"))
    op.execute("""
        CREATE OR REPLACE FUNCTION record_usage() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO usage_entries
                (day, owner, model, jobs, media_seconds, prompt_tokens, completion_tokens)
            SELECT (NEW.finished_at AT TIME ZONE 'UTC')::date, NEW.owner, used.model, used.jobs,
                greatest(0, used.media_seconds - NEW.counted_seconds),
                used.prompt_tokens, used.completion_tokens
            FROM usage_of_job(NEW.model, NEW.media_seconds, NEW.result) AS used
            WHERE used.jobs = 0 OR NOT NEW.is_counted;
            RETURN NULL;
        END $$
    """)


def _note_models_of_items() -> None:
    op.add_column("ingestion_items", sa.Column("models", sa.Text()))
    op.execute("""
        UPDATE ingestion_items AS item
        SET models = coalesce(CAST(fields AS json) ->> 'model', request -> 'job' ->> 'model')
        FROM all_ingestions AS ingestion
        WHERE ingestion.id = item.ingestion_id AND request ->> 'manifest' IS NOT NULL
            AND batch IS NULL AND item.state IN ('pending', 'active', 'failed', 'cancelled')
    """)
    _partial_index(
        "items_by_models",
        "ingestion_items",
        ["ingestion_id", "models", "id"],
        "state = 'pending' AND models IS NOT NULL",
    )
