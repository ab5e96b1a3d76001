"""The base class of sources whose items are rows: manifests and data sets."""

import json
import time
from collections.abc import Callable, Collection
from typing import Any

from omnispool.datasets.paths import as_path
from omnispool.datasets.rows import WrongColumns
from omnispool.datasets.templates import Templates
from omnispool.errors import Code, OmnispoolError, PermanentFault, Refusal, TransientFault
from omnispool.ingestions.object_filter import name_in_manifest, output_name
from omnispool.ingestions.spec import IngestionSpec, Item, digest_of
from omnispool.jobs.admission import check_source
from omnispool.schemas.ingestions import Columns
from omnispool.storage.failures import StoreUnavailable
from omnispool.storage.objects import ObjectHead
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import DuplicateResolver, Listing, renew_lease
from omnispool.text import path_in_folder, storable
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.sources.objects import ObjectSource

ROWS_A_PAGE = 2000


class RowSource(ObjectSource):
    """Makes an item of each row. A bad row fails alone, and a repeated row gets no job."""

    def __init__(self, context: IngestionContext, spec: IngestionSpec) -> None:
        super().__init__(context, spec)
        self.chosen = spec.request.columns or Columns()
        self.templates = Templates(
            spec.shared_fields if spec.request.templates else {}, context.catalogue
        )

    @property
    def resolve_duplicate(self) -> DuplicateResolver:
        return _resolve_duplicate

    def lease_keeper(self, listing: Listing) -> Callable[[], None]:
        """Returns a function to call often during slow work, which renews the listing's lease."""
        seconds, renewed_at = self.context.settings.lease_seconds, time.monotonic()

        def keep_alive() -> None:
            nonlocal renewed_at
            if time.monotonic() - renewed_at > seconds / 4:
                renew_lease(self.context.database, listing, seconds)
                renewed_at = time.monotonic()

        return keep_alive

    def check_columns(self, names: Collection[str]) -> None:
        """Refuses the manifest if its first rows lack a column that the request names."""
        for name in (self.chosen.reference, self.chosen.id, *sorted(self.templates.columns)):
            if name and name not in names:
                raise WrongColumns.lacking(name, names)

    def name_of(self, address: str, uri: str) -> str:
        """Returns the stem of a row's output names. `uri` is the row's `address`, resolved."""
        in_folder = path_in_folder(uri) if as_path(address) is not None else None
        return output_name(in_folder) if in_folder else name_in_manifest(uri, self.spec.source_uri)

    def name_by_id(self, columns: dict[str, Any]) -> str | None:
        if not self.chosen.id:
            return None
        value = columns.get(self.chosen.id)
        if not isinstance(value, str | int) or value == "":
            raise Refusal(Code.INVALID_REQUEST, f"It has no {self.chosen.id!r} to be named by.")
        return output_name(storable(str(value)))

    def look_up_versions(self, items: list[Item]) -> list[Item]:
        uris = list({item.uri for item in items})  # many rows may be parts of one recording
        heads = dict(zip(uris, self.context.s3_calls.map(self.look_up, uris), strict=True))
        for item in items:
            head = heads[item.uri]
            if isinstance(head, ObjectHead) and _names_another_version(item, head):
                head = _another_version(item)
            if isinstance(head, ObjectHead):
                item.version, item.size = head.etag, head.size
            elif head:
                fail_item(item, head)
        return items

    def look_up(self, uri: str) -> ObjectHead | OmnispoolError | None:
        """Returns an S3 object's metadata, or the error that should fail its item.

        A URL gives None: it has no version that can be trusted, and so is never skipped as done.
        """
        context, spec = self.context, self.spec
        try:
            # The row was checked when it was listed, but a retry may have changed the API key.
            check_source(uri, context.settings, "uri", spec.owner, spec.rights)
            return context.objects.head(S3Uri.parse(uri)) if uri.startswith("s3://") else None
        except StoreUnavailable:
            raise  # the item stays pending
        except (Refusal, PermanentFault, TransientFault) as fault:
            return fault


def columns_as_json(columns: Any) -> str | None:
    return storable(json.dumps(columns, ensure_ascii=False)) if isinstance(columns, dict) else None


def _resolve_duplicate(item: Item, earlier: Item) -> None:
    """Marks an identical row as repeated, or renames a different row that has the same name."""
    if (item.uri, item.fields, item.columns) == (earlier.uri, earlier.fields, earlier.columns):
        # Blank the duplicate item, so that no copy of the row's data is left if the first row's job
        # is erased.
        repeat = Item("", "", digest_of(item.shard, item.line), "repeated", item.line)
        vars(item).update(vars(repeat), shard=item.shard, repeats=earlier.identity)
    else:
        parts = [item.uri, item.fields, *([item.columns] if item.columns else [])]
        item.name += f"~{digest_of(*parts).hex[:12]}"
        item.identity = digest_of(item.name)


def _names_another_version(item: Item, head: ObjectHead) -> bool:
    # Accept the ETag too: an inventory row's ETag can be mistaken for a version id.
    return item.named_version not in (None, "", head.version_id, head.etag.strip('"'))


def _another_version(item: Item) -> PermanentFault:
    """Returns the error for a row that names an old object version, which jobs cannot read."""
    return PermanentFault(
        Code.INPUT_CHANGED,
        f"Line {item.line} of the manifest names version {str(item.named_version)[:100]!r} of "
        f"{item.uri}, which is not the current one. Copy that version to a key of its own and name "
        "that, or leave the version out to read the current one.",
    )
