"""When a scheduler was last heard from, ingestions' names, and files' names to search by"""

import sqlalchemy as sa
from alembic import op

from omnispool.jobs.names import searchable_names

revision = "0008"
down_revision = "0007"

_NAMES_TO_FOLD = sa.text(r"""
    SELECT id, input_names FROM jobs
    WHERE id > :after AND input_names ~ '[^\x01-\x7f]|%22' ORDER BY id LIMIT 5000
""")
_SET_NAMES = sa.text("UPDATE jobs SET input_names = :names WHERE id = :id")


def upgrade() -> None:
    op.create_table(
        "scheduler_reports",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.add_column("all_ingestions", sa.Column("name", sa.Text()))
    connection, after = op.get_bind(), ""
    while rows := connection.execute(_NAMES_TO_FOLD, {"after": after}).all():
        changes = [{"id": job_id, "names": searchable_names(names)} for job_id, names in rows]
        connection.execute(_SET_NAMES, changes)
        after = rows[-1].id
