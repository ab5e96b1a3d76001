"""The time and the recall of a search among many vectors, for a large owner and a small one."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import psycopg
from numpy.typing import NDArray

from benchmarks.timing import timed
from omnispool.embeddings.queries import QueryVector
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.vectors.indexes import tend_indexes
from omnispool.store.vectors.search import search_nearest
from omnispool.store.vectors.table import space_of
from tests.support.cluster import Cluster, start_cluster
from tests.support.databases import SUCCEEDED, insert_jobs

DIMENSIONS, TOPICS, A_JOB, QUERIES = 384, 2000, 100, 50
Vectors = NDArray[np.float16]


def invented(count: int, seed: int) -> Vectors:
    """Vectors around topics, with most of their spread in few directions, as sentences' have."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    topics = fixed.standard_normal((TOPICS, DIMENSIONS), np.float32)
    vectors = random.standard_normal((count, DIMENSIONS), np.float32)
    vectors += topics[random.integers(0, TOPICS, count)]
    vectors *= (np.arange(DIMENSIONS, dtype=np.float32) + 10) ** -0.6
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)


def owner_of(job: int) -> str:
    return "large" if job % 100 else "small"


def fill(cluster: Cluster, vectors: Vectors) -> None:
    """Stores each with its number as its start. One job in a hundred is the small owner's."""
    owner = "CASE WHEN n % 100 = 0 THEN 'small' ELSE 'large' END"
    insert_jobs(cluster.database, len(vectors) // A_JOB, id="'job_' || n", owner=owner, **SUCCEEDED)
    spaces = {name: space_of(name, "m") for name in ("large", "small")}
    with psycopg.connect(**cluster.database.parameters) as connection:
        with connection.cursor().copy("COPY vectors FROM STDIN") as copy:
            for number, vector in enumerate(vectors):
                job = number // A_JOB + 1
                place = (f"job_{job}", "m", number, spaces[owner_of(job)], "speech", number, number)
                copy.write_row((*place, None, as_text(vector), "word " * 30))
        # The service adds to an index as vectors come. Building it at once needs it in memory.
        connection.execute("ALTER ROLE CURRENT_USER SET maintenance_work_mem = '4GB'")
    cluster.database.run_alone("VACUUM ANALYZE")
    seconds, _ = timed(lambda: tend_indexes(cluster.database))
    (size,) = cluster.sql("SELECT pg_total_relation_size('vectors')")[0]
    print(f"{len(vectors):,} vectors: {size / len(vectors):.0f} B each, indexed in {seconds:.0f} s")


def as_text(vector: Vectors) -> str:
    return msgspec.json.encode(vector.tolist()).decode()


def search(cluster: Cluster, vectors: Vectors, owner: str) -> None:
    numbers = np.array([n for n in range(len(vectors)) if owner_of(n // A_JOB + 1) == owner])
    queries = invented(QUERIES, 2).astype(np.float32)
    exact = np.argsort(queries @ -vectors[numbers].astype(np.float32).T)[:, :10]
    times, found = [], 0
    for query, best in zip(queries, exact, strict=True):
        asked = QueryVector(weights="m", vector=query.tolist())
        seconds, page = timed(
            partial(search_nearest, cluster.database, owner, asked, JobFilter(), 10, "")
        )
        times.append(1000 * seconds)
        found += len({int(hit.start) for hit in page.data} & set(numbers[best].tolist()))
    print(
        f"The owner of {len(numbers):,}: {statistics.median(times):.0f} ms, at most "
        f"{max(times):.0f}, and {found / exact.size:.1%} of the exact top ten"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    vectors = invented(parser.parse_args().vectors, 1)
    with tempfile.TemporaryDirectory() as path, start_cluster(Path(path)) as cluster:
        fill(cluster, vectors)
        for owner in ("large", "small"):
            search(cluster, vectors, owner)


if __name__ == "__main__":
    main()
