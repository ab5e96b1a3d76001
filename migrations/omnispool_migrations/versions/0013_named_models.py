"""Records whether an ingestion named its model"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("ingestions", sa.Column("model_was_named", sa.Boolean()))
