"""Gives each large space, which is one owner's vectors from one model, an index of its own.

A small space is searched exactly. No index is shared, so no owner's vectors crowd out another's.
"""

from uuid import UUID

from sqlalchemy import text

from omnispool.store.database import Database
from omnispool.store.vectors.table import has_vectors

# A space (one owner's vectors from one model) gets an index once it has this many vectors. An exact
# search of fewer takes only tens of milliseconds.
LEAST_VECTORS = 20_000

_PREFIX = "vectors_near_"
# Lists the spaces, and says whether each has at least `:least` vectors. It is a loose index scan,
# with one lookup for each space.
_SPACES = text("""
    WITH RECURSIVE spaces AS (
        (SELECT space FROM vectors ORDER BY space LIMIT 1)
        UNION ALL
        SELECT next.* FROM spaces, LATERAL (
            SELECT space FROM vectors WHERE space > spaces.space ORDER BY space LIMIT 1
        ) AS next
    )
    SELECT space, EXISTS (
        SELECT FROM vectors WHERE space = spaces.space OFFSET :least - 1
    ) AS is_large FROM spaces
""")
_INDEXES = text("""
    SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = 'vectors'::regclass AND starts_with(relname, :prefix)
""")
_IS_BUILDING = text(
    "SELECT count(*) FROM pg_stat_progress_create_index WHERE relid = 'vectors'::regclass"
)
_DIMENSIONS = text("SELECT vector_dims(embedding) FROM vectors WHERE space = :space LIMIT 1")


def tend_indexes(database: Database, least_vectors: int = LEAST_VECTORS) -> None:
    """Builds the missing indexes, and drops those that are half built or whose owner is erased."""
    if not has_vectors(database):
        return
    with database.transaction() as connection:
        # Do nothing while another scheduler is building an index.
        if connection.scalar(_IS_BUILDING):
            return
        indexes: dict[str, bool] = dict(connection.execute(_INDEXES, {"prefix": _PREFIX}).all())
        spaces = connection.execute(_SPACES, {"least": least_vectors}).all()
        missing = {
            space: connection.scalar(_DIMENSIONS, {"space": space})
            for space, is_large in spaces
            if is_large and not indexes.get(_name_of(space))
        }
    in_use = {_name_of(space) for space, _ in spaces}
    for name, is_valid in indexes.items():
        if name not in in_use or not is_valid:
            database.run_alone(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
    for space, dimensions in missing.items():
        database.run_alone(
            f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {_name_of(space)} ON vectors USING hnsw "
            f"((embedding::halfvec({dimensions})) halfvec_ip_ops) WHERE space = '{space}'"
        )


def _name_of(space: UUID) -> str:
    return f"{_PREFIX}{space.hex}"
