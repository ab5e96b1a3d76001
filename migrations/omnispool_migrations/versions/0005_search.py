"""The full-text index of transcripts, which the scheduler fills for earlier jobs"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "transcript_parts",
        _job_id(),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("terms", TSVECTOR(), nullable=False),
        sa.Column("segments", sa.JSON(), nullable=False),
        sa.Column("own_segments", sa.Integer(), nullable=False),
    )
    op.create_index("parts_by_owner", "transcript_parts", ["owner", "job_id"])
    op.create_index("parts_by_term", "transcript_parts", ["terms"], postgresql_using="gin")
    _list_unindexed_jobs()


def _job_id() -> sa.Column[str]:
    reference = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    return sa.Column("job_id", sa.Text(collation="C"), reference, primary_key=True)


def _list_unindexed_jobs() -> None:
    """Those that have succeeded, and those that a worker of release 0.1.0 may yet finish."""
    op.create_table("unindexed_jobs", _job_id())
    op.execute("""
        CREATE FUNCTION note_unindexed_job() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO unindexed_jobs VALUES (NEW.id) ON CONFLICT DO NOTHING;
            RETURN NULL;
        END $$
    """)
    op.execute("""
        CREATE TRIGGER note_unindexed_job AFTER UPDATE OF status ON jobs FOR EACH ROW
        WHEN (NEW.status = 'succeeded' AND NEW.checked_lease <> NEW.lease)
        EXECUTE FUNCTION note_unindexed_job()
    """)
    op.execute("""
        INSERT INTO unindexed_jobs
        SELECT id FROM jobs WHERE status = 'succeeded' AND parent_id IS NULL
    """)
