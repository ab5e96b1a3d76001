"""Small data sets whose rows are tones, so that a transcript shows which row it is of."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.media import tone, wav
from tests.support.prefixes import Prefix


def sound(hertz):
    return {"bytes": wav(tone(1, hertz)), "path": f"{hertz}.wav"}


def parquet(columns, rows_a_group=3, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), rows_a_group, **options)
    return file.getvalue()


def tar(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def json_lines(*rows):
    return "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows).encode()


class MemoryFile:
    """A `DataFile` that counts the bytes that are read of it."""

    def __init__(self, content, name="data"):
        self.content, self.name, self.size, self.bytes_read = content, name, len(content), 0

    def read(self, offset, length):
        self.bytes_read += len(data := self.content[offset : offset + length])
        return data

    def has_neighbour(self, path):
        return False


class Dataset(Prefix):
    def ingest(self, name, content=None, **fields):
        if content is not None:
            self.put({name: content})
        return self.run(manifest=self.source + name, **fields)

    def outcomes(self, ingestion):
        return list(self.cluster.client.outcomes(ingestion.id))

    def said(self, ingestion):
        """Returns each row's text, or else its error's code."""
        return [each.error.code if each.error else each.text for each in self.outcomes(ingestion)]

    def export(self, ingestion, file_format="parquet", rows="objects"):
        return b"".join(self.cluster.client.export(ingestion.id, file_format, rows))

    def table(self, ingestion, rows="objects"):
        return pq.read_table(io.BytesIO(self.export(ingestion, rows=rows)))
