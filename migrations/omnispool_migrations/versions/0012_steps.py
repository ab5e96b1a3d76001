"""Moves all that workers claim from `jobs` to `steps`, and waiting transcripts to their own table"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_COLUMNS_OF_STEPS = (
    "paused", "suspected_windows", "engine_deaths", "lease_expires_at", "worker", "not_before",
    "published_at", "has_steps", "steps_left", "is_step", "parent_id", "step_number", "step",
    "step_share",
)  # fmt: skip


def upgrade() -> None:
    _create_tables()
    _copy_steps()
    _key_checkpoints_by_step()
    op.execute("DELETE FROM jobs WHERE parent_id IS NOT NULL")
    op.execute("DROP TRIGGER record_usage ON jobs")
    for name in _COLUMNS_OF_STEPS:  # their indexes and constraints go with them
        op.drop_column("jobs", name)
    op.execute("""
        CREATE TRIGGER record_usage AFTER UPDATE OF status ON jobs FOR EACH ROW
        WHEN (NEW.status = 'succeeded' AND OLD.status <> 'succeeded')
        EXECUTE FUNCTION record_usage()
    """)
    op.alter_column("jobs", "lease", new_column_name="last_lease")
    op.alter_column("jobs", "edition", new_column_name="stream_reset_count")


def _required(name: str, kind: Any, default: Any = None) -> sa.Column[Any]:
    return sa.Column(name, kind, server_default=default, nullable=False)


def _job_id(**options: Any) -> sa.Column[str]:
    reference = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    return sa.Column("job_id", sa.Text(collation="C"), reference, nullable=False, **options)


def _create_tables() -> None:
    time, now = sa.DateTime(timezone=True), sa.text("now()")
    op.create_table(
        "steps",
        sa.Column("id", sa.BigInteger(), sa.Identity(), primary_key=True),
        _job_id(),
        _required("number", sa.Integer()),
        _required("kind", sa.Text()),
        sa.Column("input", sa.JSON()),
        sa.Column("output", sa.JSON()),
        _required("share", sa.Double(), "0"),
        _required("progress", sa.Double(), "0"),
        _required("model", sa.Text()),
        _required("priority", sa.Text()),
        _required("owner", sa.Text()),
        _required("needs_download", sa.Boolean(), "false"),
        _required("queued_at", time, now),
        _required("not_before", time, now),
        _required("paused", sa.Boolean(), "false"),
        _required("status", sa.Text(), "queued"),
        _required("run", sa.Integer(), "1"),
        _required("created_at", time, now),
        _required("attempts", sa.Integer(), "0"),
        sa.Column("engine_deaths", sa.JSON()),
        _required("lease", sa.Integer(), "0"),
        sa.Column("lease_expires_at", time),
        sa.Column("worker", sa.Text()),
        sa.Column("error_code", sa.Text()),
        sa.Column("error_message", sa.Text()),
        sa.UniqueConstraint("job_id", "number", name="steps_of_job"),
        sa.CheckConstraint("kind IN ('whole', 'join', 'stretch', 'question')", "known_kind"),
        sa.CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", "known_status"
        ),
        sa.CheckConstraint("(number = 0) = (kind IN ('whole', 'join'))", "main_is_first"),
        sa.CheckConstraint("number > 0 OR status IN ('queued', 'running')", "main_is_unfinished"),
        sa.CheckConstraint(
            "(status = 'running') = (lease_expires_at IS NOT NULL)", "running_leased"
        ),
        sa.CheckConstraint("(status = 'succeeded') = (output IS NOT NULL)", "success_has_output"),
        sa.CheckConstraint("(status = 'failed') = (error_code IS NOT NULL)", "failure_is_named"),
    )
    op.create_index(
        "steps_in_turn",
        "steps",
        ["model", "priority", "owner", "needs_download", "kind", "queued_at", "id", "not_before"],
        postgresql_where=sa.text("status = 'queued' AND NOT paused"),
    )
    op.create_index(
        "steps_running", "steps", ["model"], postgresql_where=sa.text("status = 'running'")
    )
    op.create_index(
        "steps_unfinished_stretches",
        "steps",
        ["model", "priority", "job_id"],
        postgresql_where=sa.text("kind = 'stretch' AND status IN ('queued', 'running')"),
    )
    op.create_table(
        "pending_transcripts",
        _job_id(primary_key=True),
        _required("transcript", sa.JSON()),
        sa.Column("etag", sa.Text()),
        _required("run", sa.Integer()),
        _required("stored_at", time, now),
    )


def _copy_steps() -> None:
    # Release 0.1.0, run beside 0.2.0, ended a job without stopping its steps.
    op.execute("""
        UPDATE jobs AS child SET status = 'cancelled', finished_at = now(), lease_expires_at = NULL
        FROM jobs
        WHERE jobs.id = child.parent_id AND jobs.finished_at IS NOT NULL
            AND child.finished_at IS NULL
    """)
    # A job that waited for its children gets no main step, unless they have all ended.
    op.execute("""
        INSERT INTO steps (
            job_id, number, kind, model, priority, owner, needs_download, queued_at, not_before,
            paused, status, run, attempts, engine_deaths, lease, lease_expires_at, worker
        )
        SELECT id, 0,
            CASE WHEN EXISTS (SELECT FROM jobs AS child WHERE child.parent_id = jobs.id)
                THEN 'join' ELSE 'whole' END,
            model, priority, owner, has_urls, queued_at, not_before, paused,
            CASE WHEN steps_left IS NULL THEN status ELSE 'queued' END, run,
            CASE WHEN steps_left IS NULL THEN attempts ELSE greatest(attempts - 1, 0) END,
            CASE WHEN engine_deaths > 0 THEN suspected_windows END, lease,
            CASE WHEN steps_left IS NULL THEN lease_expires_at END, worker
        FROM jobs
        WHERE parent_id IS NULL AND finished_at IS NULL AND (
            steps_left IS NULL OR NOT EXISTS (
                SELECT FROM jobs AS child
                WHERE child.parent_id = jobs.id AND child.finished_at IS NULL
            )
        )
        ORDER BY id
    """)
    op.execute("""
        INSERT INTO steps (
            job_id, number, kind, input, output, share, progress, model, priority, owner, queued_at,
            not_before, status, run, created_at, attempts, engine_deaths, lease, lease_expires_at,
            worker, error_code, error_message
        )
        SELECT parent_id, step_number,
            CASE WHEN step -> 'question' IS NULL THEN 'stretch' ELSE 'question' END,
            step, result, step_share, progress, model, priority, owner, queued_at, not_before,
            status, run, created_at, attempts,
            CASE WHEN engine_deaths > 0 THEN suspected_windows END, lease, lease_expires_at,
            worker, error_code, error_message
        FROM jobs WHERE parent_id IS NOT NULL AND step_number > 0
        ORDER BY parent_id, step_number
    """)
    op.execute("""
        INSERT INTO pending_transcripts (job_id, transcript, etag, run, stored_at)
        SELECT parent_id, result, step ->> 'etag', run, finished_at
        FROM jobs WHERE parent_id IS NOT NULL AND step_number = 0
    """)


def _key_checkpoints_by_step() -> None:
    op.drop_constraint("job_checkpoints_pkey", "job_checkpoints")
    op.add_column("job_checkpoints", _required("step", sa.Integer(), "0"))
    op.alter_column("job_checkpoints", "step", server_default=None)
    op.execute("""
        UPDATE job_checkpoints SET job_id = jobs.parent_id, step = jobs.step_number
        FROM jobs WHERE jobs.id = job_id AND jobs.parent_id IS NOT NULL
    """)
    op.create_primary_key("job_checkpoints_pkey", "job_checkpoints", ["job_id", "step", "window"])
