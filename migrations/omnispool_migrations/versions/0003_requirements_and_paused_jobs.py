"""Requirements of jobs and ingestions, paused jobs, and guards against release 0.1.0"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_FIRST_RELEASE_COLUMNS = """
    id, owner, request, status, run, listing, listing_lease, listing_due_at, tally, summary_due,
    error_code, error_message, created_at, finished_at
"""


def upgrade() -> None:
    op.add_column("ingestions", _requires())
    op.add_column("jobs", _requires())
    _mark_paused_jobs()
    _rebuild_queue_indexes()
    _drop_unchecked_claims()
    _hide_newer_ingestions()


def _requires() -> sa.Column[list[str]]:
    return sa.Column("requires", sa.ARRAY(sa.Text()), server_default="{}", nullable=False)


def _mark_paused_jobs() -> None:
    op.add_column("jobs", sa.Column("paused", sa.Boolean(), server_default="false", nullable=False))
    op.execute("""
        UPDATE jobs SET paused = true, not_before = now()
        WHERE status = 'queued' AND not_before > now() + interval '50 years'
    """)
    # Release 0.1.0 pauses, resumes and retries a job by setting this date, and nothing else.
    op.execute("""
        CREATE FUNCTION let_the_date_decide() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            NEW.paused := false;
            RETURN NEW;
        END $$
    """)
    op.execute("""
        CREATE TRIGGER resume_by_date BEFORE UPDATE OF not_before ON jobs
        FOR EACH ROW WHEN (OLD.paused) EXECUTE FUNCTION let_the_date_decide()
    """)


def _rebuild_queue_indexes() -> None:
    op.drop_index("jobs_queued")
    op.create_index(
        "jobs_queued",
        "jobs",
        ["model", "priority", "published_at", "id"],
        postgresql_include=["not_before", "paused"],
        postgresql_where=sa.text("status = 'queued'"),
    )
    op.drop_index("jobs_in_turn")
    op.create_index(
        "jobs_in_turn",
        "jobs",
        ["model", "priority", "owner", "has_urls", "requires", "queued_at", "id"],
        postgresql_where=sa.text("status = 'queued' AND published_at IS NOT NULL AND NOT paused"),
    )


def _drop_unchecked_claims() -> None:
    """The claim then updates no row, which a worker of 0.1.0 takes for a duplicate message."""
    op.add_column(
        "jobs", sa.Column("checked_lease", sa.Integer(), server_default="0", nullable=False)
    )
    op.execute("""
        CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            RETURN NULL;
        END $$
    """)
    op.execute("""
        CREATE TRIGGER drop_unchecked_claim BEFORE UPDATE OF lease ON jobs FOR EACH ROW
        WHEN (NEW.checked_lease <> NEW.lease AND (OLD.paused OR OLD.requires <> '{}'))
        EXECUTE FUNCTION skip_row()
    """)


def _hide_newer_ingestions() -> None:
    """A scheduler of 0.1.0 stops all ingestions at a field that it does not know, so it sees none."""
    op.rename_table("ingestions", "all_ingestions")
    op.execute("ALTER INDEX ingestions_pkey RENAME TO all_ingestions_pkey")
    for column in ("owner", "status"):
        op.execute(f"ALTER INDEX ix_ingestions_{column} RENAME TO ix_all_ingestions_{column}")
    op.execute(f"""
        CREATE VIEW ingestions AS SELECT {_FIRST_RELEASE_COLUMNS} FROM all_ingestions
        WHERE requires = '{{}}' AND NOT expired
    """)
