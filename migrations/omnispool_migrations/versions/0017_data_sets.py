"""Adds what an ingestion of a data set stores, and the state of a repeated row"""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE ingestions
            ADD COLUMN conclusions json,
            ADD COLUMN packing_until timestamptz,
            DROP CONSTRAINT known_kind,
            ADD CONSTRAINT known_kind CHECK (kind IN ('prefix', 'manifest', 'dataset', 'batch'))
    """)
    op.execute("""
        ALTER TABLE ingestion_items
            ADD COLUMN shard text,
            ADD COLUMN columns text,
            ADD COLUMN member text,
            ADD COLUMN repeats uuid,
            ADD COLUMN weight double precision,
            DROP CONSTRAINT known_state,
            ADD CONSTRAINT known_state CHECK (state IN (
                'pending', 'planned', 'active', 'succeeded', 'failed', 'cancelled', 'reused',
                'invalid', 'repeated'
            ))
    """)
    op.execute("""
        CREATE TABLE ingestion_packs (
            key text COLLATE "C" PRIMARY KEY,
            ingestion_id text COLLATE "C" NOT NULL REFERENCES ingestions (id),
            etag text NOT NULL,
            places json NOT NULL
        )
    """)
    op.execute("CREATE INDEX ix_ingestion_packs_ingestion_id ON ingestion_packs (ingestion_id)")
    op.execute("ALTER TABLE pending_transcripts ADD is_reused boolean NOT NULL DEFAULT false")
    op.execute("""
        UPDATE pending_transcripts SET is_reused = true
        WHERE transcript -> 'artifacts' -> 'json' IS NOT NULL
    """)
