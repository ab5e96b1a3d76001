"""An ingestion's results as Parquet: the user's columns with their types, and then ours."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from omnispool.datasets.arrow_values import common_type, typed_array
from omnispool.datasets.column_types import ColumnTypes
from omnispool.formats.export_columns import answer_columns, own_headings, questions_per_shot
from omnispool.formats.schema_types import arrow_type_of
from omnispool.schemas.ingestions import ExportRows, Ingestion

_ROWS_A_GROUP, _BYTES_A_GROUP = 50_000, 32 * 1024**2

_TEXT, _NUMBER, _COUNT = pa.string(), pa.float64(), pa.int64()
_TIMES = [("start", _NUMBER), ("end", _NUMBER)]
_WORD = pa.struct([("word", _TEXT), *_TIMES, ("probability", _NUMBER), ("speaker", _TEXT)])
_OF_A_SEGMENT = [*_TIMES, ("text", _TEXT), ("speaker", _TEXT), ("channel", _COUNT)]
_SEGMENT = pa.struct([*_OF_A_SEGMENT, ("language", _TEXT), ("words", pa.list_(_WORD))])
_SPEAKER = pa.struct(
    [
        ("name", _TEXT),
        ("seconds", _NUMBER),
        ("words_per_minute", _NUMBER),
        ("longest_turn", _NUMBER),
        ("interruptions", _COUNT),
    ]
)


class _Column(NamedTuple):
    heading: str
    # The column's Arrow type, or None to write each value as JSON text.
    kind: pa.DataType | None
    value: Callable[[Any], Any]  # gets the cell's value from an outcome


def _attributes(kinds: Iterable[tuple[str, pa.DataType]]) -> list[_Column]:
    return [_Column(name, kind, attrgetter(name)) for name, kind in kinds]


def _as_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)


def _warning_codes(outcome: Any) -> list[str]:
    answers = (outcome.answers or {}).values()
    warnings = [*outcome.warnings, *(each for answer in answers for each in answer.warnings)]
    return list(dict.fromkeys(warning.code for warning in warnings))


_STATUS = [
    _Column("status", _TEXT, attrgetter("status")),
    _Column("error", _TEXT, lambda outcome: outcome.error and outcome.error.message),
]
_PLACE = [
    _Column("error_code", _TEXT, lambda outcome: outcome.error and outcome.error.code),
    *_attributes([("uri", _TEXT), ("shard", _TEXT), ("line", _COUNT), ("job_id", _TEXT)]),
]
_OF_OBJECTS = [
    *_STATUS,
    *_attributes([("text", _TEXT), ("confidence", _NUMBER), ("wer", _NUMBER), ("cer", _NUMBER)]),
    *_attributes([("language", _TEXT), ("duration", _NUMBER), ("segments", pa.list_(_SEGMENT))]),
    _Column("speakers", pa.list_(_SPEAKER), lambda o: o.speakers and list(map(dict, o.speakers))),
    _Column("json", _TEXT, lambda outcome: _as_json(outcome.parsed)),
    _Column("warnings", pa.list_(_TEXT), _warning_codes),
    *_PLACE,
    *_attributes([("reused", pa.bool_()), ("repeated", pa.bool_())]),
]
_OF_SEGMENTS = [*_STATUS, *_attributes(_OF_A_SEGMENT), *_PLACE]
_OF_A_SHOT = [("shot", _COUNT), *_TIMES, ("keyframe", _TEXT), ("text", _TEXT), ("said", _TEXT)]
_OF_SHOTS = [*_STATUS, *_attributes(_OF_A_SHOT), *_PLACE]


class ResultTable:
    """Turns pages of outcomes into row groups. For `objects`, outcomes must include segments."""

    def __init__(self, ingestion: Ingestion, own_types: ColumnTypes, rows: ExportRows) -> None:
        def other_metadata(outcome: Any) -> str | None:
            rest = {name: each for name, each in outcome.metadata.items() if name not in own_types}
            return _as_json(rest or None)

        ours = [*{"objects": _OF_OBJECTS, "segments": _OF_SEGMENTS, "shots": _OF_SHOTS}[rows]]
        ours.append(_Column("metadata", _TEXT, other_metadata))
        # A file from an uploaded folder has no manifest `line`, so `path` identifies it.
        if ingestion.source:
            ours.append(_Column("path", _TEXT, attrgetter("path")))
        if rows == "objects":
            answers = answer_columns(ingestion, [column.heading for column in ours])
            ours += [_Column(c.heading, arrow_type_of(c.schema), c.value) for c in answers]
        for name, schema in questions_per_shot(ingestion).items() if rows == "shots" else ():
            ours.append(_Column(f"answers.{name}", arrow_type_of(schema), _answer_to(name)))
        headings = own_headings(own_types, (column.heading for column in ours))
        own = [
            _Column(heading, common_type(own_types[name]), _own_value(name))
            for heading, name in zip(headings, own_types, strict=True)
        ]
        self._columns = [*own, *ours]
        self._schema = pa.schema([(c.heading, c.kind or _TEXT) for c in self._columns])

    def row_groups(self, pages: Iterable[Sequence[Any]]) -> Iterator[pa.Table]:
        batches: list[pa.RecordBatch] = []
        rows = size = 0
        for page in pages:
            arrays = [typed_array(list(map(c.value, page)), c.kind) for c in self._columns]
            batches.append(pa.RecordBatch.from_arrays(arrays, schema=self._schema))
            rows, size = rows + len(page), size + batches[-1].nbytes
            if rows >= _ROWS_A_GROUP or size >= _BYTES_A_GROUP:
                yield pa.Table.from_batches(batches)
                batches, rows, size = [], 0, 0
        if batches:
            yield pa.Table.from_batches(batches)

    def writer_to(self, file: IO[bytes]) -> pq.ParquetWriter:
        return pq.ParquetWriter(file, self._schema, compression="zstd")

    def stream(self, pages: Iterable[Sequence[Any]]) -> Iterator[bytes]:
        """Yields one file, a row group at a time."""
        sink = _Pipe()
        with self.writer_to(sink) as writer:
            for group in self.row_groups(pages):
                writer.write_table(group)
                yield sink.drain()
        yield sink.drain()


def _answer_to(name: str) -> Callable[[Any], Any]:
    return lambda shot: shot.answers.get(name)


def _own_value(name: str) -> Callable[[Any], Any]:
    return lambda outcome: outcome.metadata.get(name)


class _Pipe(io.BytesIO):
    """A buffer that can be emptied while pyarrow writes, since pyarrow tracks its own offset."""

    def drain(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data
