"""A backlog of a million objects, and a dashboard over a million jobs."""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.path import CLIP, SETTINGS
from benchmarks.timing import median_ms, timed
from omnispool_cli.stack.component import Component
from tests.support.cluster import Cluster, eventually, start_cluster
from tests.support.databases import add_main_steps
from tests.support.media import tone, wav

# A day of jobs on two models: one in ten failed, and the last tenth still queued.
_MAKE_JOBS = """
    INSERT INTO jobs (
        id, owner, model, priority, spec, labels, uri_digests, input_names, has_webhook,
        holds_uploads, status, created_at, queued_at, finished_at, error_code, error_message,
        result, media_seconds
    )
    SELECT 'job_' || lpad(to_hex(n), 28, '0'), 'local', model, 'normal',
        json_build_object(
            'task', 'transcribe', 'model', model,
            'inputs', json_build_array(json_build_object('uri', uri))
        ),
        '{}', jsonb_build_array(md5(uri)), uri, false, false, status, at, at,
        CASE WHEN status <> 'queued' THEN at + interval '3 s' END,
        CASE WHEN status = 'failed' THEN (ARRAY['not_media', 'no_audio', 'timeout'])[1 + n % 3] END,
        CASE WHEN status = 'failed' THEN 'It failed.' END,
        CASE WHEN status = 'succeeded' THEN CAST(:result AS json) END, 8
    FROM generate_series(1, CAST(:count AS int)) AS n, LATERAL (
        SELECT 's3://media/calls/' || n || '.wav' AS uri,
            (ARRAY['whisper-small', 'whisper-large-v3'])[1 + n % 2] AS model,
            now() - (1 - n / CAST(:count AS float)) * interval '1 day' AS at,
            CASE WHEN n > 0.9 * :count THEN 'queued'
                WHEN n % 10 = 0 THEN 'failed' ELSE 'succeeded' END AS status
    ) AS made
"""
_MAKE_ITEMS = """
    INSERT INTO ingestion_items
        (ingestion_id, identity, state, uri, name, job_id, error_code, error_message)
    SELECT :id, gen_random_uuid(), replace(status, 'queued', 'pending'), input_names, input_names,
        id, error_code, error_message
    FROM jobs
"""


def _api_times(cluster: Cluster, ingestion_id: str) -> dict[str, float]:
    client, job = cluster.client, cluster.client.submit(CLIP, model="unhosted")
    return {
        "submit": median_ms(lambda: client.submit(CLIP, model="unhosted"), 60),
        "poll": median_ms(lambda: client.get(job.id), 60),
        "list": median_ms(lambda: cluster.http.get("/v1/jobs"), 60),
        "counts": median_ms(lambda: client.ingestion(ingestion_id), 60),
    }


def backlog(cluster: Cluster, scheduler: Component, count: int) -> None:
    client, job = cluster.client, {"voice_detection": False}
    small = client.wait_for_ingestion(client.ingest("s3://media/nothing/").id)
    empty = _api_times(cluster, small.id)
    # The first rows exist, for workers to be busy with. The others are never reached.
    for number in range(300):
        cluster.put(f"calls/{number}.wav", wav(tone(1)))
    rows = "".join(f"s3://media/calls/{number}.wav,en,T-{number}\n" for number in range(count))
    manifest = cluster.put("manifest.csv", f"uri,language,ticket\n{rows}".encode())
    started, memory = time.perf_counter(), {}
    ingestion = client.ingest(manifest=manifest, job=job)
    while ingestion.listing:
        time.sleep(0.5)
        ingestion = client.ingestion(ingestion.id)
        memory[ingestion.chosen.objects] = (
            psutil.Process(scheduler.process.pid).memory_info().rss / 1e6
        )
    rate = count / (time.perf_counter() - started)
    assert ingestion.counts.queued == count
    early = next(size for rows, size in memory.items() if rows >= count / 10)
    print(
        f"{count:,} rows at {rate:,.0f} a second; {early:.0f} MB after a tenth, "
        f"{max(memory.values()):.0f} MB at most"
    )
    for name, full in _api_times(cluster, ingestion.id).items():
        print(
            f"  {name}: {full:.1f} ms against {empty[name]:.1f} ms when empty, "
            f"{full / empty[name]:.2f}x"
        )
    with cluster.running(cluster.worker(module="benchmarks.instant_worker", bench_delay=2)):
        eventually(lambda: client.ingestion(ingestion.id).counts.succeeded)
        single = client.wait(client.submit(CLIP, **job).id)
        print(
            f"  a new job started after "
            f"{1000 * (single.started_at - single.created_at).total_seconds():.0f} ms"
        )


def dashboard(cluster: Cluster, scheduler: Component, count: int) -> None:
    with cluster.without(scheduler):
        cluster.sql("TRUNCATE jobs, ingestions CASCADE")  # what the backlog has left
        indexes = cluster.sql(
            "SELECT indexname, indexdef FROM pg_indexes WHERE indexname LIKE 'jobs%' AND "
            "indexname <> 'jobs_pkey'"
        )
        for name, _ in indexes:  # only to load faster
            cluster.sql(f"DROP INDEX {name}")
        result = '{"text": "Hello.", "duration": 8, "inputs": [{"kind": "audio", "duration": 8}]}'
        cluster.sql(_MAKE_JOBS, count=count, result=result)
        for _, definition in indexes:
            cluster.sql(definition)
        add_main_steps(cluster.database)
        ingestion = cluster.client.pause(cluster.client.ingest("s3://media/calls/").id)
        cluster.sql(_MAKE_ITEMS, id=ingestion.id)
        cluster.sql("DELETE FROM job_minutes")
        with cluster.database.engine.connect().execution_options(
            isolation_level="AUTOCOMMIT"
        ) as connection:
            connection.exec_driver_sql("VACUUM ANALYZE jobs, steps, ingestion_items")
    eventually(lambda: cluster.sql("SELECT 1 FROM job_minutes LIMIT 1"), 120)
    for job_id in (one := f"job_{1:028x}", f"job_{count:028x}"):
        event = "INSERT INTO job_events (job_id, type, run, attempt) VALUES (:id, 'queued', 1, 0)"
        cluster.sql(event, id=job_id)
    http = cluster.http_as(None)
    http.post("/dashboard/sign-in", data={"key": cluster.key})
    print(
        f"The dashboard, with {cluster.sql('SELECT count(*) FROM jobs')[0][0]:,} jobs (the "
        f"first load, and the slowest of 7 more):"
    )
    filters = [
        "",
        "status=failed",
        "status=cancelled",
        "model=whisper-tiny",
        "cause=timeout",
        "status=running&model=whisper-small",
    ]
    filters += [
        f"search={text}"
        for text in ("calls", "calls/77777.wav", "nothing-like-it", "q3", "77", "会議", one)
    ]
    for path in [
        "",
        "?period=week",
        "/workers",
        "/ingestions",
        "/try",
        "/keys",
        "/usage",
        "/search?q=hello",
        f"/jobs/{one}",
        f"/jobs/job_{count:028x}",
        *(f"/ingestions/{ingestion.id}?{query}" for query in ("", "show=failed", "cause=timeout")),
        *(f"/jobs?{f}" for f in filters),
    ]:
        first, *others = (
            timed(lambda path=path: http.get(f"/dashboard{path}").raise_for_status())[0]
            for _ in range(8)
        )
        print(f"  {1000 * first:5.0f} ms  {1000 * max(others):5.0f} ms  /dashboard{path}")


def main() -> None:
    measures = {measure.__name__: measure for measure in (backlog, dashboard)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--count", type=int, default=1_000_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path), settings=SETTINGS) as cluster,
    ):
        cluster.start(scheduler := cluster.scheduler())
        cluster.put("clip.flac", wav(tone(1)))
        for name in options.only:
            measures[name](cluster, scheduler, options.count)


if __name__ == "__main__":
    main()
