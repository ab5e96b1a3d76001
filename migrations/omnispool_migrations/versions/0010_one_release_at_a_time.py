"""Drops all that let components of two releases share a database"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_FUNCTION_OF_TRIGGER = {
    "resume_by_date": "let_the_date_decide",
    "drop_unchecked_claim": "skip_row",
    "note_unindexed_job": "note_unindexed_job",
}


def upgrade() -> None:
    for trigger, function in _FUNCTION_OF_TRIGGER.items():
        op.execute(f"DROP TRIGGER {trigger} ON jobs")
        op.execute(f"DROP FUNCTION {function}")
    op.execute("DROP VIEW ingestions")
    op.rename_table("all_ingestions", "ingestions")
    op.execute("ALTER INDEX all_ingestions_pkey RENAME TO ingestions_pkey")
    for column in ("owner", "status"):
        op.execute(f"ALTER INDEX ix_all_ingestions_{column} RENAME TO ix_ingestions_{column}")
    op.drop_column("ingestions", "requires")
    _merge_lists_of_formats()

    # Release 0.1.0 paused a job by putting it off for a century, also on the schemas after its own.
    op.execute("""
        UPDATE jobs SET paused = true, not_before = now()
        WHERE status = 'queued' AND not_before > now() + interval '50 years'
    """)
    for name in ("has_steps", "is_step"):
        op.add_column("jobs", sa.Column(name, sa.Boolean(), server_default="false", nullable=False))
    op.execute("UPDATE jobs SET is_step = true WHERE parent_id IS NOT NULL")
    op.execute("UPDATE jobs SET has_steps = true WHERE 'has_steps' = ANY(requires)")
    op.drop_index("jobs_backlog")
    op.drop_index("jobs_in_turn")
    op.drop_column("jobs", "requires")
    op.drop_column("jobs", "checked_lease")
    op.create_index(
        "jobs_in_turn",
        "jobs",
        ["model", "priority", "owner", "has_urls", "is_step", "queued_at", "id"],
        postgresql_where=sa.text("status = 'queued' AND published_at IS NOT NULL AND NOT paused"),
    )


def _merge_lists_of_formats() -> None:
    # Merged in Python, because `jsonb` would reorder the properties of a job's `json_schema`.
    table = sa.table("ingestions", sa.column("id"), sa.column("request", sa.JSON()))
    connection = op.get_bind()
    with_both = sa.select(table).where(table.c.request["extra_formats"].is_not(None))
    for ingestion_id, request in connection.execute(with_both).all():
        request["formats"] = request.get("formats", ["json"]) + request.pop("extra_formats")
        connection.execute(table.update().where(table.c.id == ingestion_id).values(request=request))
