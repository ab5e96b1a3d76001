"""Adds the kind of step that embeds a job"""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE steps
            DROP CONSTRAINT known_kind,
            ADD CONSTRAINT known_kind
                CHECK (kind IN ('whole', 'join', 'stretch', 'question', 'embedding'))
    """)
