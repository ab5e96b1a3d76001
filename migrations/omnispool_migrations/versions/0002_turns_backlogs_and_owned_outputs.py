"""Turns between owners, counted backlogs and owned outputs"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_COUNT_BACKLOG = """
    CREATE FUNCTION count_backlog() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO key_backlogs AS counted (key_id, shard, jobs)
        VALUES (
            coalesce(NEW.key_id, OLD.key_id),
            pg_backend_pid() % 16,
            CASE WHEN TG_OP = 'DELETE' OR NEW.finished_at IS NOT NULL THEN -1 ELSE 1 END
        )
        ON CONFLICT (key_id, shard) DO UPDATE SET jobs = counted.jobs + excluded.jobs;
        RETURN NULL;
    END $$
"""
_BACKLOG_CHANGES = {
    "insert": "NEW.key_id IS NOT NULL AND NEW.finished_at IS NULL",
    "update": "NEW.key_id IS NOT NULL AND (NEW.finished_at IS NULL) <> (OLD.finished_at IS NULL)",
    "delete": "OLD.key_id IS NOT NULL AND OLD.finished_at IS NULL",
}


def _digest(uri: str) -> str:
    """In SQL, what `output_digest` computes."""
    normalised = f"regexp_replace({uri}, '/+', '/', 'g')"
    return f"CAST(left(encode(sha256(convert_to({normalised}, 'UTF8')), 'hex'), 32) AS uuid)"


_SUMMARY_DIGEST = _digest("(request->>'output') || '_summary.json'")
_WRITES = "request->>'output' IS NOT NULL AND request->>'dry_run' IS DISTINCT FROM 'true'"
# Where two owners have written one object, it is the last one's, whose words it holds.
_OWN_EXISTING_OUTPUTS = f"""
    INSERT INTO ingestion_outputs (digest, owner)
    SELECT DISTINCT ON (digest) digest, owner FROM (
        SELECT {_SUMMARY_DIGEST} AS digest, owner, finished_at AS written_at
        FROM ingestions WHERE {_WRITES}
        UNION ALL
        SELECT {_digest("(request->>'output') || item.name || '.' || format")}, ingestions.owner,
            coalesce(jobs.finished_at, ingestions.created_at)
        FROM ingestions
        JOIN ingestion_items AS item ON item.ingestion_id = ingestions.id AND state = 'succeeded'
        LEFT JOIN jobs ON jobs.id = item.job_id,
        json_array_elements_text(coalesce(request->'formats', '["json"]')) AS format
        WHERE {_WRITES}
    ) AS written
    ORDER BY digest, written_at DESC NULLS FIRST
"""


def upgrade() -> None:
    _add_turns()
    _count_backlogs()
    _record_outputs()
    op.add_column("jobs", sa.Column("suspected_windows", sa.JSON(none_as_null=True)))
    op.add_column("ingestions", _flag("expired"))
    op.create_index(
        "items_by_job",
        "ingestion_items",
        ["job_id"],
        postgresql_where=sa.text("job_id IS NOT NULL"),
    )


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), server_default="false", nullable=False)


def _add_turns() -> None:
    op.add_column("jobs", _flag("has_urls"))
    op.execute("""
        UPDATE jobs SET has_urls = true WHERE status <> 'succeeded' AND EXISTS (
            SELECT FROM json_array_elements(spec->'inputs') AS input
            WHERE NOT starts_with(input->>'uri', 's3://')
        )
    """)
    op.create_index(
        "jobs_in_turn",
        "jobs",
        ["model", "priority", "owner", "has_urls", "queued_at", "id"],
        postgresql_where=sa.text("status = 'queued' AND published_at IS NOT NULL"),
    )
    op.create_index("deliveries_by_owner", "webhook_deliveries", ["owner", "due_at"])


def _count_backlogs() -> None:
    op.create_table(
        "key_backlogs",
        sa.Column("key_id", sa.Text(), primary_key=True),
        sa.Column("shard", sa.Integer(), primary_key=True),
        sa.Column("jobs", sa.BigInteger(), nullable=False),
    )
    op.execute(_COUNT_BACKLOG)
    for change, condition in _BACKLOG_CHANGES.items():
        # Deferred, so that a counter is the last row that a transaction locks, and only briefly.
        op.execute(f"""
            CREATE CONSTRAINT TRIGGER backlog_on_{change} AFTER {change} ON jobs
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ({condition})
            EXECUTE FUNCTION count_backlog()
        """)
    op.execute("""
        INSERT INTO key_backlogs SELECT key_id, 0, count(*) FROM jobs
        WHERE key_id IS NOT NULL AND finished_at IS NULL GROUP BY key_id
    """)


def _record_outputs() -> None:
    op.create_table(
        "ingestion_outputs",
        sa.Column("digest", sa.Uuid(), primary_key=True),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(collation="C")),
        sa.Column("source_as_of", sa.DateTime(timezone=True)),
        sa.Column(
            "claimed_at", sa.DateTime(timezone=True), server_default=sa.func.now(), nullable=False
        ),
    )
    op.execute(_OWN_EXISTING_OUTPUTS)
    op.add_column("ingestions", _flag("shares_output"))
    op.execute(f"""
        UPDATE ingestions SET shares_output = true FROM ingestion_outputs AS output
        WHERE (finished_at IS NULL OR summary_due) AND {_WRITES}
            AND output.digest = {_SUMMARY_DIGEST} AND output.owner <> ingestions.owner
    """)
