"""Writing an ingestion's results under its output prefix, as a few Parquet files."""

from typing import IO

from omnispool.formats.exports import CONTENT_TYPES
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import Ingestion
from omnispool.store.ingestions.outcomes import extent_of, outcomes
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.datasets import numbered_files


def write_tables(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> list[str]:
    from omnispool.formats.parquet_exports import ResultTable  # pyarrow takes 60 MB

    table = ResultTable(ingestion, extent_of(context.database, spec.id).column_types, "objects")
    groups = table.row_groups(outcomes(context.database, ingestion, with_segments=True))

    def fill(file: IO[bytes], _number: int) -> bool:
        has_rows = False
        with table.writer_to(file) as writer:
            while file.tell() < numbered_files.BYTES_A_FILE and (group := next(groups, None)):
                writer.write_table(group)
                has_rows = True
        return has_rows

    stem = f"{spec.request.output}results-{spec.source_tag}"
    return numbered_files.write_numbered_files(
        context, spec, lambda number: f"{stem}-{number:05}.parquet", CONTENT_TYPES["parquet"], fill
    )
