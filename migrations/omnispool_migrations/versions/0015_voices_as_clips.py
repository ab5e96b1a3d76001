"""Has half-finished jobs find their voices again, since those are now stored in another form"""

from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    # Postgres cannot look into JSON that holds a NUL, so the text is searched. A quotation mark
    # inside a string is escaped, so no transcript can match.
    has_voices = """::text ~ '"voices": *"'"""
    op.execute(f"DELETE FROM job_checkpoints WHERE content{has_voices}")
    # A stretch is queued again if its job waits for it. If the job has ended, a retry does that.
    op.execute(f"""
        UPDATE steps SET output = NULL, progress = 0, attempts = 0, worker = NULL,
            status = CASE WHEN jobs.finished_at IS NULL THEN 'queued' ELSE 'cancelled' END
        FROM jobs
        WHERE jobs.id = job_id AND kind = 'stretch' AND output{has_voices}
    """)
