"""Gives each ingestion a kind"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("ingestions", sa.Column("kind", sa.Text()))
    # A batch has a `manifest` too, which is its input file.
    op.execute("""
        UPDATE ingestions SET kind = CASE
            WHEN batch IS NOT NULL THEN 'batch'
            WHEN request ->> 'manifest' IS NOT NULL THEN 'manifest'
            ELSE 'prefix'
        END
    """)
    op.alter_column("ingestions", "kind", nullable=False)
    op.create_check_constraint(
        "known_kind", "ingestions", "kind IN ('prefix', 'manifest', 'batch')"
    )
    op.create_check_constraint(
        "batch_has_state", "ingestions", "(kind = 'batch') = (batch IS NOT NULL)"
    )
    _count_erasures_from_zero()


def _count_erasures_from_zero() -> None:
    # Changed in Python, because `jsonb` would reorder the keys of a batch's `metadata`.
    table = sa.table("ingestions", sa.column("id"), sa.column("batch", sa.JSON()))
    connection = op.get_bind()
    batches = sa.select(table).where(table.c.batch.is_not(None))
    for ingestion_id, batch in connection.execute(batches).all():
        this = table.update().where(table.c.id == ingestion_id)
        connection.execute(this.values(batch={"erasures": 0} | batch))
