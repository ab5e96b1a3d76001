"""The calls of pyarrow on a user's Parquet file, which run in a limited process.

Each takes the path of a local copy of the file's footer. pyarrow is imported inside the functions,
since the scheduler imports this module only to name them.
"""

import base64
import json
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, ParamSpec

import msgspec

from omnispool.datasets.rows import MAX_ROW_BYTES

P = ParamSpec("P")
Range = tuple[int, int]  # an offset and a length
# A parser returns (value, None), or (None, error message) if the file is damaged.
Parsed = tuple[Any, str | None]

_USUAL_NAMES = (
    "audio", "video", "image", "media", "audio_filepath", "audio_path", "audio_url", "video_path",
    "video_url", "image_path", "image_url", "uri", "url", "path", "file", "filepath", "file_path",
    "file_name", "filename",
)  # fmt: skip
_MAX_ROWS_A_GROUP = 20_000_000
_MAX_WRITTEN_BYTES = 16 * 1024**3
_BYTES_A_BATCH = 16 * 1024**2


class RowGroup(msgspec.Struct):
    rows: int
    # The byte range of the column chunk that holds the media, or None if there is no media to read.
    media: Range | None
    others: list[Range]


class Layout(msgspec.Struct):
    names: list[str]
    media_column: str | None = None
    types: dict[str, str] = {}
    groups: list[RowGroup] = []


def _reporting_damage(function: Callable[P, Any]) -> Callable[P, Parsed]:
    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> Parsed:
        import pyarrow as pa

        # pyarrow's own allocator reserves gigabytes of address space, which count as memory used.
        pa.set_memory_pool(pa.system_memory_pool())
        try:
            return function(*arguments, **options), None
        except MemoryError:
            raise
        except (pa.ArrowException, ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # our disk is at fault, not the file
                raise
            return None, " ".join(str(error).split())[:300].rstrip(".")

    return call


class _Columns:
    """Finds which Parquet columns hold the media's bytes, the media's path and the user's data."""

    def __init__(self, footer: str, media_column: str | None) -> None:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(footer)
        self.metadata, self.schema = file.metadata, file.schema_arrow
        kinds = {field.name: _kind_of(field.type) for field in self.schema}
        self.media = media_column or _usual_column(kinds)
        kind = kinds.get(self.media or "")
        if kind is None and self.media in kinds:
            raise ValueError(f"{self.media!r} holds neither paths nor bytes")
        self.media = self.media if kind else None
        self.own = [name for name in kinds if kinds[name] != "media"]
        self.own = [name for name in self.own if name != self.media or kind == "text"]
        leaves = [tuple(path) for path in file.reader.column_paths]
        of_bytes = [(self.media, "bytes")] + [(self.media,)] * (kind == "bytes")
        self.bytes_leaf = next((n for n, leaf in enumerate(leaves) if leaf in of_bytes), None)
        self.other_leaves = [
            number
            for number, leaf in enumerate(leaves)
            if leaf[0] in self.own or leaf == (self.media, "path")
        ]

    def batches(self, copy: str, row_group: int, leaves: list[int]) -> Iterator[Any]:
        import pyarrow.parquet as pq

        group = self.metadata.row_group(row_group)
        size = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
        rows = max(1, min(1000, _BYTES_A_BATCH * group.num_rows // max(1, size)))
        options = {"buffer_size": 1024**2, "pre_buffer": False, "page_checksum_verification": True}
        with pq.ParquetFile(copy, metadata=self.metadata, **options) as file:
            # `ParquetFile.iter_batches` takes names, and would misread one with a dot in it.
            yield from file.reader.iter_batches(rows, [row_group], leaves, use_threads=False)


# Cached, since parsing the file's footer again may take longer than parsing a row group.
_columns_of = lru_cache(2)(_Columns)


def _kind_of(arrow_type: Any) -> str | None:
    import pyarrow as pa

    from omnispool.datasets.arrow_values import is_bytes, is_text

    # Hugging Face saves audio, images and video as a struct of `bytes` and `path`.
    if pa.types.is_struct(arrow_type):
        names = {field.name for field in arrow_type}
        return "media" if "bytes" in names or names == {"path"} else None
    return "bytes" if is_bytes(arrow_type) else "text" if is_text(arrow_type) else None


def _usual_column(kinds: dict[str, str | None]) -> str | None:
    def of_kind(*wanted: str) -> list[str]:
        return [name for name, kind in kinds.items() if kind in wanted]

    def by_name(kind: str) -> list[str]:
        usual = [name for name in of_kind(kind) if name.lower() in _USUAL_NAMES]
        return sorted(usual, key=lambda name: _USUAL_NAMES.index(name.lower()))

    found = of_kind("media") or by_name("bytes") or by_name("text")[:1] or of_kind("bytes")
    return found[0] if len(found) == 1 else None


def _range_of(chunk: Any) -> Range:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, chunk.total_compressed_size


def _joined(ranges: list[Range]) -> list[Range]:
    """Merges byte ranges that nearly touch, so that they take fewer requests to read."""
    joined: list[Range] = []
    for start, length in sorted(ranges):
        if joined and start <= sum(joined[-1]) + 1024:
            start, length = joined[-1][0], start + length - joined.pop()[0]
        joined.append((start, length))
    return joined


@_reporting_damage
def describe(footer: str, media_column: str | None) -> Layout:
    from omnispool.datasets.arrow_values import name_of_type

    columns = _columns_of(footer, media_column)
    layout = Layout(columns.schema.names, columns.media)
    layout.types = {name: name_of_type(columns.schema.field(name).type) for name in columns.own}
    for group in map(columns.metadata.row_group, range(columns.metadata.num_row_groups)):
        if not 0 <= group.num_rows <= _MAX_ROWS_A_GROUP:
            raise ValueError(f"a row group may have {_MAX_ROWS_A_GROUP} rows")
        media = None
        if columns.bytes_leaf is not None and group.num_rows:
            chunk = group.column(columns.bytes_leaf)
            is_null = chunk.is_stats_set and chunk.statistics.null_count == group.num_rows
            media = None if is_null else _range_of(chunk)
        others = _joined([_range_of(group.column(leaf)) for leaf in columns.other_leaves])
        layout.groups.append(RowGroup(group.num_rows, media, others))
    return layout


@_reporting_damage
def write_rows(footer: str, media_column: str, copy: str, row_group: int, target: str) -> None:
    """Writes a JSON line for each row: its media's path, and its columns, or null if too large."""
    from omnispool.datasets.arrow_values import plain_values

    columns, count = _columns_of(footer, media_column), 0
    expected = columns.metadata.row_group(row_group).num_rows
    encode = json.JSONEncoder(default=lambda data: base64.b64encode(data).decode()).encode
    with Path(target).open("w") as file:
        if not columns.other_leaves:
            file.writelines("[null, {}]\n" for _ in range(expected))
            return
        for batch in columns.batches(copy, row_group, columns.other_leaves):
            values = dict(zip(batch.schema.names, map(plain_values, batch.columns), strict=True))
            for place, media in enumerate(values.get(media_column) or [None] * len(batch)):
                path = media.get("path") if isinstance(media, dict) else media
                path = path[:MAX_ROW_BYTES] if isinstance(path, str) else None
                line = encode([path, {name: values[name][place] for name in columns.own}])
                file.write(f"{line if len(line) <= MAX_ROW_BYTES else encode([path, None])}\n")
            count += len(batch)
            _check_size(file.tell())
    if count != expected:
        raise ValueError(f"it has {count} rows, where its footer says {expected}")


@_reporting_damage
def write_media(
    footer: str, media_column: str, copy: str, row_group: int, rows: list[int], target: str
) -> list[int | None]:
    """Writes the bytes of these rows, which are in order, and returns their lengths."""
    import pyarrow as pa

    columns, wanted = _columns_of(footer, media_column), set(rows)
    lengths: list[int | None] = []
    first = 0
    with Path(target).open("wb") as file:
        for batch in columns.batches(copy, row_group, [columns.bytes_leaf or 0]):
            values = batch.column(0)
            values = values.flatten()[0] if pa.types.is_struct(values.type) else values
            for place in range(len(values)):
                if first + place in wanted:
                    value = values[place]
                    lengths.append(file.write(value.as_buffer()) if value.is_valid else None)
            first += len(values)
            _check_size(file.tell())
            if len(lengths) == len(rows):
                return lengths
    raise ValueError("it has fewer rows than its footer says")


def _check_size(written_bytes: int) -> None:
    if written_bytes > _MAX_WRITTEN_BYTES:
        raise ValueError(f"a row group may hold {_MAX_WRITTEN_BYTES // 1024**3} GiB")
