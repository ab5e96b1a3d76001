"""Adds the versions of a corrected result, and known voices"""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE jobs
            ADD COLUMN result_version integer NOT NULL DEFAULT 1,
            ADD COLUMN corrected_at timestamptz
    """)
    op.execute("""
        CREATE TABLE earlier_results (
            job_id text COLLATE "C" NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
            version integer NOT NULL,
            result json NOT NULL,
            PRIMARY KEY (job_id, version)
        )
    """)
    op.execute("""
        CREATE TABLE corrected_jobs (
            job_id text COLLATE "C" PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
            due_at timestamptz NOT NULL DEFAULT now()
        )
    """)
    op.execute("""
        CREATE TABLE voices (
            id text COLLATE "C" PRIMARY KEY,
            owner text NOT NULL,
            name text NOT NULL,
            voiceprint json NOT NULL,
            created_at timestamptz NOT NULL DEFAULT now()
        )
    """)
    op.execute("CREATE UNIQUE INDEX voices_by_name ON voices (owner, name)")
