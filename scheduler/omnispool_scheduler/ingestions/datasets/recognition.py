"""Finding out whether a manifest is a data set, and which files belong to it."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from omnispool.datasets.files import SHARD_ENDINGS, TEXT_ENDINGS, is_data_file
from omnispool.datasets.readers import reader_for
from omnispool.errors import Code, PermanentFault
from omnispool.ingestions.object_filter import MANIFEST_ENDINGS, ObjectFilter
from omnispool.ingestions.skips import SkipCounter
from omnispool.schemas.ingestions import TABLE_FORMAT, Columns
from omnispool.storage.uris import S3Uri, is_private
from omnispool.store.ingestions.listing import Listing, list_as_a_dataset
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.object_reader import StoredFile


def recognise_dataset(
    context: IngestionContext, listing: Listing, keep_alive: Callable[[], None]
) -> bool:
    """Changes the ingestion's kind to `dataset` if its manifest is one. Returns True if it did."""
    spec, columns = listing.spec, listing.spec.request.columns or Columns()
    file = None
    try:
        if not spec.source_uri.key.endswith("/") and spec.source_uri.key:
            file = StoredFile(context.objects, spec.source_uri, None, keep_alive)
    except PermanentFault:
        if spec.source_uri.key.lower().endswith(MANIFEST_ENDINGS):
            raise
        # No such file could be read, but the key may name a folder without its trailing slash.
        with suppress(PermanentFault):
            return _recognise_prefix(context, listing, keep_alive)
        raise
    if file is None:
        return _recognise_prefix(context, listing, keep_alive)
    if reader := reader_for(file, columns):
        _list_again(context, listing, reader.holds_media)
    return reader is not None


def _recognise_prefix(
    context: IngestionContext, listing: Listing, keep_alive: Callable[[], None]
) -> bool:
    cursor, (bucket, key) = listing.cursor, listing.spec.source_uri
    folder = S3Uri(bucket, f"{key}/")
    is_folder = key[-1:] not in ("", "/") and context.objects.list_page(folder, "")[0]
    cursor.prefix = folder.key if is_folder else key
    # Look for shards first: text files beside them, such as `dataset_info.json`, are only metadata.
    for cursor.endings in (SHARD_ENDINGS, TEXT_ENDINGS):
        if first := next(data_files(context, listing, SkipCounter(), keep_alive), None):
            holds_media = cursor.endings == SHARD_ENDINGS
            # An unreadable file is ignored here, because the listing reports it later.
            with suppress(PermanentFault):
                file = StoredFile(context.objects, first[0], None, keep_alive)
                reader = reader_for(file, listing.spec.request.columns or Columns())
                holds_media = reader.holds_media if reader else holds_media
            _list_again(context, listing, holds_media)
            return True
    raise PermanentFault(
        Code.INVALID_MANIFEST,
        f"There is no data set under {listing.spec.source_uri.label}: no Parquet, tar archive, "
        "JSON Lines or table. For a folder of recordings, use `source` in place of `manifest`.",
    )


def _list_again(context: IngestionContext, listing: Listing, holds_media: bool) -> None:
    formats = listing.spec.request.formats
    if listing.cursor.may_choose_formats:
        formats = [TABLE_FORMAT] if holds_media else ["json"]
    list_as_a_dataset(context.database, listing, formats)


def data_files(
    context: IngestionContext,
    listing: Listing,
    skipped: SkipCounter,
    keep_alive: Callable[[], None],
) -> Iterator[tuple[S3Uri, str]]:
    """Yields the URI and relative name of each data file under the prefix, after the cursor."""
    spec, cursor = listing.spec, listing.cursor
    bucket, prefix, after, more = (
        spec.source_uri.bucket,
        cursor.prefix or "",
        cursor.after_key,
        True,
    )
    patterns, output = ObjectFilter(spec.request), spec.request.output
    own_files = (f"{output}results-", f"{output}clips/") if output else ()
    while more:
        keep_alive()
        found, more = context.objects.list_page(S3Uri(bucket, prefix), after)
        for entry in found:
            after, uri = entry.key, S3Uri(bucket, entry.key)
            name = name_in_prefix(entry.key, prefix)
            if not is_data_file(name, cursor.endings) or is_private(
                uri, context.settings, spec.owner
            ):
                continue
            is_output = str(uri).startswith(own_files)
            if reason := "own_output" if is_output else patterns.reason_to_skip(str(uri), name):
                skipped.add(reason, name)
            else:
                yield uri, name


def name_in_prefix(key: str, prefix: str) -> str:
    return key[prefix.rfind("/") + 1 :]
