"""Has the scheduler index every transcript anew, with its stems and compounds"""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    # A job's parts stay until they are replaced, so that its plain words are found meanwhile.
    op.execute("""
        INSERT INTO unindexed_jobs SELECT job_id FROM transcript_parts WHERE number = 0
        ON CONFLICT DO NOTHING
    """)
    op.execute("ANALYZE unindexed_jobs")
