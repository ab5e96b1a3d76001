"""Telling a data set's format by its content."""

import gzip
import zlib
from contextlib import suppress
from itertools import islice

from omnispool.datasets.files import DataFile, open_stream
from omnispool.datasets.nemo import NemoReader
from omnispool.datasets.parquet import ParquetReader
from omnispool.datasets.rows import Reader, damaged
from omnispool.datasets.tables import TableReader
from omnispool.datasets.webdataset import WebDatasetReader
from omnispool.ingestions.json_manifests import opens_a_json_array
from omnispool.ingestions.manifest_reader import HEADER_WITHIN_LINES
from omnispool.ingestions.manifest_text import numbered_lines, text_pieces
from omnispool.schemas.ingestions import Columns

_TAR_MAGIC = slice(257, 262)


def reader_for(file: DataFile, columns: Columns) -> Reader | None:
    """Returns the file's reader, or None for a plain manifest, such as one with a `uri` column."""
    head, name = file.read(0, 512), file.name.lower()
    if head.startswith(b"PAR1") or name.endswith(".parquet"):
        return ParquetReader(file, columns.media)
    if head[_TAR_MAGIC] == b"ustar" or name.endswith(".tar"):
        return WebDatasetReader(file, columns)
    if _is_a_compressed_tar(file):
        raise damaged("A compressed archive cannot be read by byte range. Unpack it to a `.tar`.")
    lines = list(islice(numbered_lines(text_pieces(open_stream(file))), HEADER_WITHIN_LINES))
    if any(line.lstrip().startswith("{") or opens_a_json_array(line) for _, line in lines):
        return NemoReader.if_it_fits(file, columns.media)
    return TableReader.if_it_fits(file, lines, columns.media)


def _is_a_compressed_tar(file: DataFile) -> bool:
    if file.read(0, 2) == b"\x1f\x8b":
        with suppress(OSError, EOFError, zlib.error):
            return gzip.GzipFile(fileobj=open_stream(file)).read(512)[_TAR_MAGIC] == b"ustar"
    return False
