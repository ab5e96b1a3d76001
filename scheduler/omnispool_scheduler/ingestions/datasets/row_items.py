"""Turning the rows of one of a data set's files into items."""

import json
import math
from typing import Any

import msgspec

from omnispool.datasets.paths import resolve
from omnispool.datasets.rows import DatasetRow, Member
from omnispool.errors import Code, OmnispoolError, Refusal
from omnispool.ingestions.object_filter import ObjectFilter
from omnispool.ingestions.skips import SkipCounter
from omnispool.ingestions.spec import Item, digest_of
from omnispool.jobs.admission import MAX_METADATA_BYTES, check_source
from omnispool.schemas.requests import MAX_URI_LENGTH
from omnispool.storage.uris import S3Uri, without_secrets
from omnispool.store.ingestions.items import fail_item
from omnispool.text import UNSTORABLE, storable
from omnispool_scheduler.ingestions.sources.rows import RowSource, columns_as_json

_LONGEST_METADATA_TEXT = 2000


class RowItems:
    """Turns the rows of one file into items.

    `shard` is the file's name within the data set's prefix, or None if the data set is one file.
    """

    def __init__(
        self, source: RowSource, file: S3Uri, shard: str | None, skipped: SkipCounter
    ) -> None:
        self._source, self._file, self._shard, self._skipped = source, file, shard, skipped
        self._name = shard or file.key.rpartition("/")[2]
        # For a data set under a prefix, `include` and `exclude` filter files and not rows.
        self._filter = None if shard else ObjectFilter(source.spec.request)

    def item_of(self, row: DatasetRow, etag: str) -> Item | None:
        """Returns the row's item, which is `invalid` if the row is bad, or None to skip the row."""
        if isinstance(address := row.media, str) and "://" in address:
            shown = without_secrets(address)
            row.columns = {n: shown if v == address else v for n, v in row.columns.items()}
        try:
            return self._checked_item(row, etag)
        except Refusal as refusal:
            return self.failed_item(row, refusal)

    def failed_item(self, row: DatasetRow, error: OmnispoolError) -> Item:
        address = row.media if isinstance(row.media, str) else str(self._file)
        item = Item(storable(address[:MAX_URI_LENGTH]), "", digest_of(self._shard, row.number))
        item.line, item.shard, item.columns = row.number, self._shard, columns_as_json(row.columns)
        message = f"Row {row.number} of {self._name}: {error.message}"
        return fail_item(item, Refusal(error.code, message), "invalid")

    def _checked_item(self, row: DatasetRow, etag: str) -> Item | None:
        source = self._source
        if row.problem or not row.media:
            raise Refusal(Code.INVALID_REQUEST, row.problem or "It has no media.")
        if isinstance(row.media, Member):
            item = self._of_a_member(row.media, etag)
        else:
            item = self._of_an_address(row.media)
        if self._filter and (reason := self._filter.reason_to_skip(item.uri, item.name)):
            self._skipped.add(reason, item.name)
            return None
        fields = source.templates.fields_for(row.columns)
        if row.start or row.end:
            fields |= {"start": row.start} if row.start else {}
            fields |= {"end": row.end} if row.end else {}
        if row.start:
            item.name += f"@{row.start:.10g}"
        if row.end:
            item.weight, item.weighs_its_seconds = row.end - (row.start or 0), True
        item.name = source.name_by_id(row.columns) or item.name
        item.identity, item.line, item.shard = digest_of(item.name), row.number, self._shard
        item.fields = json.dumps(fields | {"metadata": _metadata_of(row.columns)})
        item.columns = columns_as_json(row.columns)
        return item

    def _of_a_member(self, member: Member, etag: str) -> Item:
        member.file, member.path = str(self._file), member.path and storable(member.path)
        label = member.label = storable(member.label[-1000:])
        item = Item(f"{member.file}#{label}", f"{self._name}/{label}", digest_of(), version=etag)
        item.member = msgspec.json.encode(member).decode()
        item.size = item.weight = member.length
        item.state = "planned" if self._source.spec.request.dry_run else "pending"
        return item

    def _of_an_address(self, address: str) -> Item:
        spec = self._source.spec
        if len(address) > MAX_URI_LENGTH or UNSTORABLE.search(address):
            raise Refusal(Code.INVALID_URI, "Its media is neither a path nor a URL.")
        uri = resolve(address, self._file)
        check_source(uri, self._source.context.settings, "uri", spec.owner, spec.rights)
        return Item(uri, self._source.name_of(address, uri), digest_of(), weight=1)


def _metadata_of(columns: dict[str, Any]) -> dict[str, Any]:
    """Returns the columns that suit a job's metadata: numbers, flags and short texts."""
    metadata, room = {}, MAX_METADATA_BYTES // 16  # a character may take six bytes as JSON
    for name, value in columns.items():
        text = f"{name}{value}" if isinstance(value, str | int | float) else None
        is_finite = not isinstance(value, float) or math.isfinite(value)
        if text and is_finite and len(text) < min(room, _LONGEST_METADATA_TEXT):
            metadata[storable(name)] = storable(value) if isinstance(value, str) else value
            room -= len(text) + 1
    return metadata
