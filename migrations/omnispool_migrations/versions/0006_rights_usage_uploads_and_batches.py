"""Keys' rights, usage, direct uploads, files and batches, S3 events and trace contexts"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_USAGE_COLUMNS = "day, owner, model, jobs, media_seconds, prompt_tokens, completion_tokens"


def upgrade() -> None:
    _add_rights()
    op.add_column("jobs", sa.Column("trace", sa.JSON()))
    for name in ("rights", "batch", "trace"):
        op.add_column("all_ingestions", sa.Column(name, sa.JSON()))
    op.add_column("all_ingestions", _flag("has_events", "false"))
    _create_announced_objects()
    _create_uploads_and_files()
    _record_usage()


def _flag(name: str, default: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), server_default=default, nullable=False)


def _text(name: str, primary_key: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), nullable=False, primary_key=primary_key)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), nullable=False)


def _add_rights() -> None:
    """Keys that exist keep all that they may do."""
    op.add_column("api_keys", sa.Column("sources", sa.ARRAY(sa.Text())))
    op.add_column("api_keys", sa.Column("outputs", sa.ARRAY(sa.Text())))
    op.add_column("api_keys", sa.Column("max_priority", sa.Text()))
    op.add_column("api_keys", sa.Column("expires_at", sa.DateTime(timezone=True)))
    op.add_column("api_keys", _flag("metrics", "true"))
    op.create_index("keys_by_owner", "api_keys", ["owner", "id"])


def _create_announced_objects() -> None:
    ingestion = sa.ForeignKey("all_ingestions.id", ondelete="CASCADE")
    op.create_table(
        "announced_objects",
        sa.Column("ingestion_id", sa.Text(collation="C"), ingestion, primary_key=True),
        sa.Column("digest", sa.Uuid(), primary_key=True),
        _text("key"),
        sa.Column("repeats", sa.Integer(), server_default="0", nullable=False),
    )


def _create_uploads_and_files() -> None:
    op.create_table(
        "direct_uploads",
        sa.Column("id", sa.Text(collation="C"), primary_key=True),
        _text("owner"),
        _text("key"),
        _text("multipart_id"),
        _count("size"),
        _count("part_size"),
        _flag("completed", "false"),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False, index=True),
    )
    op.create_index(
        "uploads_unfinished", "direct_uploads", ["owner"], postgresql_where=sa.text("NOT completed")
    )
    op.create_table(
        "files",
        sa.Column("id", sa.Text(collation="C"), primary_key=True),
        _text("owner"),
        _text("filename"),
        _text("purpose"),
        _count("size"),
        sa.Column(
            "created_at", sa.DateTime(timezone=True), server_default=sa.func.now(), nullable=False
        ),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False, index=True),
    )
    op.create_index("files_by_owner", "files", ["owner", "id"])


def _create_usage_table(name: str, is_by_day: bool, *first: sa.Column[int]) -> None:
    op.create_table(
        name,
        *first,
        sa.Column("day", sa.Date(), nullable=False, primary_key=is_by_day),
        _text("owner", is_by_day),
        _text("model", is_by_day),
        _count("jobs"),
        sa.Column("media_seconds", sa.Numeric(), nullable=False),
        _count("prompt_tokens"),
        _count("completion_tokens"),
    )


def _record_usage() -> None:
    """By a trigger, so that the jobs of every release's workers count, each with its commit."""
    _create_usage_table("usage_days", True)
    _create_usage_table(
        "usage_entries", False, sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True)
    )
    # A job counts under its own model. Its questions add only tokens, under theirs.
    op.execute("""
        CREATE FUNCTION usage_of_job(job_model text, job_seconds float8, job_result json)
        RETURNS TABLE (
            model text, jobs int, media_seconds numeric, prompt_tokens bigint,
            completion_tokens bigint
        ) LANGUAGE sql IMMUTABLE AS $$
            SELECT part.model, part.jobs, round(part.seconds::numeric, 3),
                coalesce((part.usage ->> 'prompt_tokens')::bigint, 0),
                coalesce((part.usage ->> 'completion_tokens')::bigint, 0)
            FROM json_to_record(job_result) AS result (usage json, answers json), LATERAL (
                SELECT job_model, 1, coalesce(job_seconds, 0), result.usage
                UNION ALL
                SELECT value ->> 'model', 0, 0, value -> 'usage' FROM json_each(result.answers)
                WHERE (value -> 'usage' ->> 'prompt_tokens')::bigint > 0
            ) AS part (model, jobs, seconds, usage)
        $$
    """)
    op.execute(f"""
        CREATE FUNCTION record_usage() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO usage_entries ({_USAGE_COLUMNS})
            SELECT (NEW.finished_at AT TIME ZONE 'UTC')::date, NEW.owner, used.*
            FROM usage_of_job(NEW.model, NEW.media_seconds, NEW.result) AS used;
            RETURN NULL;
        END $$
    """)
    op.execute("""
        CREATE TRIGGER record_usage AFTER UPDATE OF status ON jobs FOR EACH ROW
        WHEN (NEW.status = 'succeeded' AND OLD.status <> 'succeeded' AND NEW.parent_id IS NULL)
        EXECUTE FUNCTION record_usage()
    """)
    op.execute(f"""
        INSERT INTO usage_days ({_USAGE_COLUMNS})
        SELECT (job.finished_at AT TIME ZONE 'UTC')::date, job.owner, used.model, sum(used.jobs),
            sum(used.media_seconds), sum(used.prompt_tokens), sum(used.completion_tokens)
        FROM jobs AS job, usage_of_job(job.model, job.media_seconds, job.result) AS used
        WHERE job.status = 'succeeded' AND job.parent_id IS NULL
        GROUP BY 1, 2, 3
    """)
