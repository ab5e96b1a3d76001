"""An accepted ingestion and its items, as the scheduler works with them."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal
from uuid import UUID

from omnispool.formats.table import FORMATS
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.openai.batches import BatchState
from omnispool.schemas.ingestions import ANSWERS_NAME, SUMMARY_NAME, TABLE_FORMAT, IngestionRequest
from omnispool.schemas.keys import KeyRights
from omnispool.schemas.requests import JobSpec
from omnispool.storage.uris import S3Uri, owner_tag

NOT_PART_OF_A_RESULT = {
    name for name, option in JOB_OPTIONS.items() if not option.rules.changes_result
}
# If a manifest row names an S3 object version, the item's `fields` hold it under this key, beside
# the job options.
VERSION_ID = "version_id"

IngestionKind = Literal["prefix", "manifest", "dataset", "batch"]

ItemState = Literal[
    "pending",  # it is listed, and has no job yet
    "planned",  # a dry run would have made a job for it
    "active",  # it has a job, whose outcome the ingestion has not yet recorded
    "succeeded",
    "failed",
    "cancelled",
    "reused",  # an earlier ingestion produced its result, so it needs no job
    "invalid",  # it can never be a job, such as a bad row of a manifest
    "repeated",  # it is the same as an earlier row of its manifest, and shares that one's outcome
]


def digest_of(*parts: Any) -> UUID:
    """Returns a hash of these values that fits a UUID column."""
    return UUID(bytes=hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:16])


def models_of(job: JobSpec) -> str:
    """Returns the models that a job needs, separated by commas, with the job's own first."""
    asked = sorted(set(job.later_models))
    return ",".join([job.model, *asked])


@dataclass
class Item:
    """Represents one object or batch line of an ingestion. `ItemRow` is its stored form."""

    uri: str
    name: str
    identity: UUID
    state: ItemState = "pending"
    line: int | None = None
    version: str | None = None
    fields: str | None = None
    job_id: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    # The names of the models that the item's job needs, separated by commas.
    models: str | None = None
    # For a data set of several files, the file that holds the item's row.
    shard: str | None = None
    # The user's own columns of the item's row, as JSON. None if `fields` already holds them all.
    columns: str | None = None
    # Where the media lies inside a tar or Parquet file, as the JSON of a `Member`.
    member: str | None = None
    # For a `repeated` item, the `identity` of the earlier item that it duplicates.
    repeats: UUID | None = None
    # The item's relative size, for estimates: its seconds of media, its bytes, or else 1.
    weight: float | None = None
    id: int = 0
    # `size` and `weighs_its_seconds` are not stored in the database.
    size: int = 0
    weighs_its_seconds: bool = False

    @property
    def names_a_model(self) -> bool:
        """Says whether the item's manifest row has a `model` of its own."""
        return "model" in json.loads(self.fields or "{}")

    @property
    def named_version(self) -> str | None:
        """Gives the S3 version id that the item's manifest row names. `version` is an ETag."""
        return json.loads(self.fields).get(VERSION_ID) if self.fields else None


@dataclass(frozen=True)
class IngestionSpec:
    """Holds an accepted ingestion, and derives its jobs' fields and its outputs."""

    id: str
    owner: str
    request: IngestionRequest
    kind: IngestionKind = "prefix"
    shares_output: bool = False
    rights: KeyRights = field(default_factory=KeyRights)
    batch: BatchState | None = None
    trace: dict[str, str] | None = None
    has_events: bool = False
    # The stages of the ingestion, such as listing, whose last try failed.
    failing_stages: frozenset[str] = frozenset()
    model_was_named: bool | None = None

    @cached_property
    def source_uri(self) -> S3Uri:
        """Gives what is listed: the prefix, the manifest, or a batch's input file."""
        return S3Uri.parse(self.request.source or self.request.manifest or "")

    @cached_property
    def shared_fields(self) -> dict[str, Any]:
        """Gives the options that every job of the ingestion starts from."""
        return self.request.job.model_dump(exclude_defaults=True)

    def job_fields(self, row_fields: str | None) -> dict[str, Any]:
        """Returns a job's options: the ingestion's, overridden by a manifest row's own."""
        own = json.loads(row_fields) if row_fields else {}
        own.pop(VERSION_ID, None)
        fields = self.shared_fields | own
        metadata = self.shared_fields.get("metadata", {}) | own.get("metadata", {})
        if metadata:
            fields["metadata"] = metadata
        return fields

    def ledger_entry(self, item: Item) -> tuple[UUID, UUID]:
        """Returns the entry under which this ingestion records the item as done."""
        named = None if self.model_was_named is False else self.request.job.model
        return self.ledger_entry_under(named, item)

    def ledger_entry_under(self, model: str | None, item: Item) -> tuple[UUID, UUID]:
        """Returns the two hashes by which a later ingestion can tell that the item is already done.

        The first (the target) covers where the result goes, and the second (the fingerprint) covers
        all that decides the result. Both are stored, so changing how either is computed makes
        finished items run again. `model` is hashed in place of the ingestion's model, and is None
        for an ingestion that names none.
        """
        fields = self.job_fields(item.fields)
        if not item.names_a_model:
            fields.pop("model", None)
            fields |= {"model": model} if model else {}
        fields = {name: fields[name] for name in fields if name not in NOT_PART_OF_A_RESULT}
        if self.request.clips:
            fields["clips"] = self.request.clips.model_dump()
        has_outputs = bool(self.output_formats)
        target = [f"{self.request.output}{item.name}"] if has_outputs else [item.uri, fields]
        work = [item.uri, item.version, fields, sorted(self.output_formats)]
        layout = self.request.subtitles.model_dump(exclude_defaults=True)
        if layout and any(FORMATS[name].is_subtitles for name in self.output_formats):
            work.append(layout)
        return digest_of(self.owner, *target), digest_of(*work)

    @property
    def restores_outputs(self) -> bool:
        """Says whether a finished object's outputs are rewritten if they are missing or changed."""
        return self.request.overwrite and bool(self.output_formats) and not self.request.dry_run

    @property
    def output_formats(self) -> list[str]:
        """Lists the formats that are written for each item. Without an `output` there are none."""
        formats = self.request.formats if self.request.output else []
        return [name for name in formats if name != TABLE_FORMAT]

    @property
    def writes_tables(self) -> bool:
        request = self.request
        return TABLE_FORMAT in request.formats and bool(request.output) and not request.dry_run

    @property
    def source_tag(self) -> str:
        """Gives a hash of the source, for the names of result tables and clip shards.

        An ingestion thus replaces the files of an earlier one on the same source, and no others.
        """
        request = self.request
        return digest_of(self.owner, str(self.source_uri), request.include, request.exclude).hex[:8]

    def output_uris(self, item: Item) -> dict[str, str]:
        """Returns the objects that the item's result is written to, each with its format."""
        stem = f"{self.request.output}{item.name}"
        return {f"{stem}.{file_format}": file_format for file_format in self.output_formats}

    @property
    def summary_uri(self) -> str | None:
        return self._own_file(SUMMARY_NAME, "json")

    @property
    def answers_uri(self) -> str | None:
        has_table = self.request.job.questions and not self.request.watch
        return self._own_file(ANSWERS_NAME, "csv") if has_table else None

    def _own_file(self, name: str, extension: str) -> str | None:
        if self.request.dry_run or not self.request.output:
            return None
        suffix = f"~{owner_tag(self.owner)}" if self.shares_output else ""
        return f"{self.request.output}{name}{suffix}.{extension}"
