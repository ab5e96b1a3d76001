"""The features that take many files at once: prefixes, data sets and their exports."""

import io
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet

from benchmarks.features import floors
from benchmarks.features.cases import Case, Floor, Inputs
from benchmarks.features.ways import as_unseen
from benchmarks.timing import timed
from tests.support.cluster import Cluster
from tests.support.datasets import parquet


def _put_prefix(cluster: Cluster, paths: list[Path]) -> str:
    prefix = uuid.uuid4().hex
    uris = [cluster.put(f"{prefix}/{path.name}", as_unseen(path)) for path in paths]
    return uris[0].removesuffix(paths[0].name)


def _put_data_set(cluster: Cluster, paths: list[Path], copies: int = 1) -> str:
    rows = [{"bytes": as_unseen(path), "path": path.name} for path in paths] * copies
    return cluster.put(f"{uuid.uuid4().hex}.parquet", parquet({"audio": rows}, rows_a_group=100))


def _ingestion(feature: str, size: str, put: Callable[[], str], floor: Floor) -> Case:
    uris: list[str] = []
    return Case(feature, size, lambda way: way.ingest(uris[-1]), floor, lambda: uris.append(put()))


def _export(inputs: Inputs, rows: int) -> Case:
    client, shortest = inputs.cluster.client, min(inputs.clips, key=lambda c: c.path.stat().st_size)
    started = client.ingest(manifest=_put_data_set(inputs.cluster, [shortest.path], rows))
    ingestion_id = client.wait_for_ingestion(started.id).id
    table = pyarrow.parquet.read_table(io.BytesIO(b"".join(client.export(ingestion_id, "parquet"))))
    assert table.num_rows == rows

    def write() -> float:
        return timed(lambda: pyarrow.parquet.write_table(table, io.BytesIO()))[0]

    return Case("export", f"{rows} rows", lambda way: way.export(ingestion_id), write)


def of_ingestions(inputs: Inputs) -> Iterator[Case]:
    for feature, put in (("prefix", _put_prefix), ("data set", _put_data_set)):
        for count in (3, 30):
            paths = [clip.path for clip in inputs.clips[-count:]]
            engine = partial(floors.engine, inputs.model, *paths)
            yield _ingestion(feature, f"{count} clips", partial(put, inputs.cluster, paths), engine)
    for rows in (30, 300):
        yield _export(inputs, rows)
