"""Streaming an ingestion's results from Postgres in one of the export formats."""

from collections.abc import Iterator

from omnispool.formats import exports
from omnispool.schemas.ingestions import ExportFormat, ExportRows, Ingestion
from omnispool.store.database import Database
from omnispool.store.ingestions.outcomes import extent_of, outcomes, segment_outcomes, shot_outcomes


def export(
    database: Database, ingestion: Ingestion, file_format: ExportFormat, rows: ExportRows
) -> Iterator[bytes]:
    """Yields the file's bytes. Rows listed after the start are left out: they may add columns."""
    up_to, own_types = extent_of(database, ingestion.id)
    is_parquet = file_format == "parquet"
    objects = outcomes(database, ingestion, up_to=up_to, with_segments=is_parquet)
    segments = segment_outcomes(database, ingestion, up_to)
    shots = shot_outcomes(database, ingestion, up_to)
    pages = objects if rows == "objects" else segments if rows == "segments" else shots
    if is_parquet:
        # Import pyarrow only when it is needed, since it takes 60 MB of memory.
        from omnispool.formats.parquet_exports import ResultTable

        yield from ResultTable(ingestion, own_types, rows).stream(pages)
    elif file_format == "jsonl":
        yield from map(str.encode, exports.as_json_lines(pages))
    elif rows == "objects":
        yield from map(str.encode, exports.as_csv(ingestion, objects, own_types))
    elif rows == "shots":
        yield from map(str.encode, exports.shots_as_csv(ingestion, shots))
    else:
        yield from map(str.encode, exports.segments_as_csv(ingestion, segments))
