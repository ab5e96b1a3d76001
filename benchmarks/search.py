"""The speed of searching many transcripts through the API, and the cost of indexing them."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.path import CLIP, SETTINGS, instant_worker, run_jobs
from benchmarks.timing import timed
from benchmarks.vocabulary import made_up_words, word_of_rank
from omnispool.schemas.results import Segment
from omnispool.store.search import index
from tests.support.cluster import Cluster, start_cluster
from tests.support.databases import SUCCEEDED, insert_jobs
from tests.support.media import RATE, encode, speech

OWNER, SMALL_OWNER = "large", "small"
WORDS_A_SEGMENT = 15
BATCH = 1000


def fill(cluster: Cluster, count: int, words: int) -> None:
    """Stores and indexes made-up transcripts. One in a hundred belongs to the small owner."""
    owner = f"CASE WHEN n % 100 = 0 THEN '{SMALL_OWNER}' ELSE '{OWNER}' END"
    ids = "'job_' || lpad(n::text, 9, '0')"
    insert_jobs(cluster.database, count, id=ids, owner=owner, **SUCCEEDED)
    # Building the index once at the end saves minutes. The last batch is inserted after it, so
    # that the index also holds rows that were added as a worker adds them.
    (create_index,) = cluster.sql("SELECT pg_get_indexdef('parts_by_term'::regclass)")[0]
    cluster.sql("DROP INDEX parts_by_term")
    for first in range(1, count + 1, BATCH):
        if first + BATCH > count:
            with cluster.database.transaction() as connection:
                connection.exec_driver_sql("SET LOCAL statement_timeout = 0")  # it takes minutes
                connection.exec_driver_sql(create_index)
        numbers = range(first, min(first + BATCH, count + 1))
        parts = {f"job_{n:09}": index.parts_of(_segments(words, n)) for n in numbers}
        with cluster.database.transaction() as connection:
            index.add_parts(connection, parts)
    cluster.sql("ANALYZE")
    (size,) = cluster.sql("SELECT pg_total_relation_size('transcript_parts')")[0]
    print(f"{count:,} transcripts of {words} words: {size / count / 1000:.1f} kB each in the index")


def _segments(words: int, seed: int) -> list[Segment]:
    said = made_up_words(words, seed)
    return [
        Segment(start=at, end=at + 1, text=" ".join(said[at : at + WORDS_A_SEGMENT]))
        for at in range(0, words, WORDS_A_SEGMENT)
    ]


def searching(cluster: Cluster, words: int) -> None:
    def ranks(*numbers: int) -> str:
        return " ".join(map(word_of_rank, numbers))

    queries = {
        "the commonest word": ranks(0),
        "a word in about 2% of them": ranks(1500),
        "a rare word": ranks(29_000),
        "a word that nobody said": "absent",
        "a common word and a rare one": ranks(0, 29_000),
        "four words": ranks(20, 60, 150, 400),
        "a phrase of two common words": f'"{ranks(0, 1)}"',
        "a phrase of a common word and a rare one": f'"{ranks(0, 3000)}"',
        "a phrase of two common words, with a rare word": f'"{ranks(0, 0)}" {ranks(29_000)}',
        "a phrase of three common words": f'"{ranks(0, 1, 0)}"',
        "a phrase of six of the commonest": f'"{ranks(0, 1, 0, 0, 2, 0)}"',
        "a phrase from the oldest transcript": f'"{" ".join(made_up_words(words, 1)[:8])}"',
    }
    for owner in (OWNER, SMALL_OWNER):
        print(f"As the {owner} owner, a page of 50 hits; the median and the slowest of 7:")
        with cluster.http_as(cluster.new_key(owner)[0]) as http:
            for name, query in queries.items():
                runs = [
                    timed(lambda q=query: http.get("/v1/search", params={"q": q})) for _ in range(7)
                ]
                times = [1000 * seconds for seconds, _ in runs]
                hits = runs[-1][1].raise_for_status().json()["data"]
                assert all(hit["job"].endswith("00") == (owner == SMALL_OWNER) for hit in hits)
                median = statistics.median(times)
                print(f"  {name}: {median:.0f} ms, {max(times):.0f} ms, {len(hits)} hits")


def indexing(cluster: Cluster, jobs: int = 300, rounds: int = 4) -> None:
    """Compares workers that do and do not index, in turns, so that a drift affects both alike."""
    cluster.put("clip.flac", encode("flac", "flac", np.resize(speech(), 8 * RATE)))
    rates: dict[bool, list[float]] = {True: [], False: []}
    for with_index in [True, False, False, True] * (rounds // 2):
        settings = {} if with_index else {"bench_without_index": 1}
        with cluster.running(instant_worker(cluster, bench_words=22, **settings)):
            run_jobs(cluster, 30, CLIP)
            before = _count_parts(cluster)
            rates[with_index].append(run_jobs(cluster, jobs, CLIP))
            assert _count_parts(cluster) - before == (jobs if with_index else 0)
    indexed, bare = (statistics.mean(rates[with_index]) for with_index in (True, False))
    print(f"8 s clips: {indexed:.1f} jobs a second with indexing and {bare:.1f} without,")
    spread = ", ".join(f"{a / b:.2f}" for a, b in zip(rates[True], rates[False], strict=True))
    print(f"  {indexed / bare:.2f}x (by round: {spread})")


def _count_parts(cluster: Cluster) -> int:
    return cluster.sql("SELECT count(*) FROM transcript_parts")[0][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transcripts", type=int, default=100_000)
    parser.add_argument("--words", type=int, default=300, help="in each: a two-minute call")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path), settings=SETTINGS) as cluster,
    ):
        fill(cluster, options.transcripts, options.words)
        searching(cluster, options.words)
        cluster.start(cluster.scheduler())
        indexing(cluster)


if __name__ == "__main__":
    main()
