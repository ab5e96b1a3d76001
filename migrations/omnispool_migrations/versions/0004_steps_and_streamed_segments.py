"""Jobs made of steps, and the segments that a job gives out while it runs"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _add_steps()
    _add_segments()


def _job_id(name: str, primary_key: bool = False) -> sa.Column[str]:
    reference = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    return sa.Column(name, sa.Text(collation="C"), reference, primary_key=primary_key)


def _add_steps() -> None:
    op.add_column("jobs", sa.Column("steps_left", sa.Integer()))
    op.add_column("jobs", _job_id("parent_id"))
    op.add_column("jobs", sa.Column("step_number", sa.Integer()))
    op.add_column("jobs", sa.Column("step", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("step_share", sa.Double()))
    op.add_column("job_events", sa.Column("step", sa.Integer()))
    op.create_check_constraint(
        "whole_step", "jobs", "num_nulls(parent_id, step_number, step, step_share) IN (0, 4)"
    )
    op.create_index(
        "jobs_steps",
        "jobs",
        ["parent_id", "step_number"],
        unique=True,
        postgresql_where=sa.text("parent_id IS NOT NULL"),
    )
    op.create_index(
        "jobs_awaiting_steps", "jobs", ["model"], postgresql_where=sa.text("steps_left IS NOT NULL")
    )
    op.drop_index("jobs_queued")
    op.create_index(
        "jobs_queued",
        "jobs",
        ["model", "priority", "published_at", "id"],
        postgresql_include=["not_before", "paused", "parent_id"],
        postgresql_where=sa.text("status = 'queued'"),
    )


def _add_segments() -> None:
    op.add_column("jobs", sa.Column("edition", sa.Integer(), server_default="0", nullable=False))
    op.create_table(
        "job_segments",
        _job_id("job_id", primary_key=True),
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("segments", sa.JSON(), nullable=False),
        sa.Column("is_last", sa.Boolean(), nullable=False),
    )
