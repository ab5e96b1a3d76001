"""Gathering the clips of an ingestion's jobs into WebDataset shards, with a manifest for NeMo."""

import json
import tarfile
import tempfile
from collections.abc import Iterator
from typing import IO

from omnispool.datasets.clip_archives import Clip, add_clip, read_clips
from omnispool.datasets.files import open_stream
from omnispool.formats.exports import CONTENT_TYPES
from omnispool.ingestions.spec import IngestionSpec, digest_of
from omnispool.storage.uris import S3Uri, without_secrets
from omnispool.store.ingestions.outcomes import item_pages
from omnispool.store.tables import JobRow
from omnispool.text import path_in_folder
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.datasets import numbered_files
from omnispool_scheduler.ingestions.object_reader import StoredFile


def write_clips(context: IngestionContext, spec: IngestionSpec) -> list[str]:
    """Writes the shards and a manifest in NeMo's tarred format, and returns their URIs."""
    stem, clips = f"{spec.request.output}clips/{spec.source_tag}", _clips_of(context, spec)
    with tempfile.NamedTemporaryFile() as manifest:

        def fill(file: IO[bytes], number: int) -> bool:
            with tarfile.open(fileobj=file, mode="w") as shard:
                while file.tell() < numbered_files.BYTES_A_FILE and (found := next(clips, None)):
                    key, clip = found
                    add_clip(shard, key, clip)
                    row = {"audio_filepath": f"{key}.{clip.extension}", "shard_id": number}
                    manifest.write(f"{json.dumps(row | clip.facts, ensure_ascii=False)}\n".encode())
                return file.tell() > 0

        shards = numbered_files.write_numbered_files(
            context, spec, lambda number: f"{stem}-{number:05}.tar", "application/x-tar", fill
        )
        uri = f"{stem}-manifest.jsonl"
        numbered_files.write_whole_file(context, spec, uri, CONTENT_TYPES["jsonl"], manifest)
    return [*shards, uri]


def _clips_of(context: IngestionContext, spec: IngestionSpec) -> Iterator[tuple[str, Clip]]:
    """Yields each clip with a stable key. The key has no dot, since WebDataset splits at dots."""
    archive = JobRow.result["artifacts"]["clips"].as_string().label("archive")
    for page in item_pages(context.database, spec.id, [archive], ("succeeded", "reused")):
        for item in (item for item in page if item.archive):
            source = {"source": path_in_folder(item.uri) or without_secrets(item.uri)}
            with open_stream(StoredFile(context.objects, S3Uri.parse(item.archive))) as file:
                for number, clip in enumerate(read_clips(file)):
                    clip.facts.update(source)
                    yield f"{digest_of(item.name).hex[:20]}_{number:05}", clip
