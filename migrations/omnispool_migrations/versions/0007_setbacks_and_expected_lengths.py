"""What holds an ingestion up, and how long a running job's media is"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column(
        "all_ingestions", sa.Column("setbacks", sa.JSON(), server_default="{}", nullable=False)
    )
    op.add_column("jobs", sa.Column("expected_seconds", sa.Double()))
