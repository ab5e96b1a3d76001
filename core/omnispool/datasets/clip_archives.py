"""Tar archives of audio clips, as each job stores them and as WebDataset shards hold them."""

import io
import json
import tarfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple


class Clip(NamedTuple):
    # The clip's metadata, such as its `text` and times, which is stored as JSON beside the audio.
    facts: dict[str, Any]
    extension: str
    sound: bytes


def add_clip(archive: tarfile.TarFile, key: str, clip: Clip) -> None:
    contents = {
        clip.extension: clip.sound,
        "json": json.dumps(clip.facts, ensure_ascii=False).encode(),
        "txt": clip.facts["text"].encode(),
    }
    for extension, content in contents.items():
        entry = tarfile.TarInfo(f"{key}.{extension}")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))


def read_clips(file: IO[bytes]) -> Iterator[Clip]:
    """Yields the clips of an archive that `add_clip` has filled."""
    with tarfile.open(fileobj=file, mode="r|") as archive:
        files = ((entry.name, archive.extractfile(entry)) for entry in archive)
        contents = ((name, content.read()) for name, content in files if content)
        for (name, sound), (_, facts), _ in zip(contents, contents, contents, strict=True):
            yield Clip(json.loads(facts), name.rpartition(".")[2], sound)
